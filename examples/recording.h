/* Reads data/smollm2.safetensors, whose one tensor fills the end of the file. */
#ifndef EXAMPLES_RECORDING_H
#define EXAMPLES_RECORDING_H

#include <stdint.h>
#include <stdio.h>

enum { ROWS = 8, VOCAB = 49152 };

/* Fills ROWS x VOCAB bf16 logits. Returns 0 if it cannot. */
static int read_recording(const char* path, uint16_t* logits) {
  const size_t count = (size_t)ROWS * VOCAB;
  FILE* file = fopen(path, "rb");
  const int ok = file && fseek(file, -(long)(count * sizeof *logits), SEEK_END) == 0 &&
                 fread(logits, sizeof *logits, count, file) == count;
  if (file) fclose(file);
  if (!ok) fprintf(stderr, "%s is not the example recording\n", path);
  return ok;
}

#endif
