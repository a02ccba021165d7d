// Reading a file of text whole.
#pragma once

#include <fstream>

#include "common/error.hpp"

namespace srt::cli {

/// Reads no further than the limit, so an endless input is refused at once too.
inline std::string read_text(const std::string& path, std::size_t largest) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail(Fault::invalid_argument, "{}", std::generic_category().message(errno));
  std::string text(largest + 1, '\0');
  text.resize(static_cast<std::size_t>(file.read(text.data(), std::ssize(text)).gcount()));
  if (file.bad()) fail(Fault::invalid_argument, "it cannot be read");
  if (text.empty()) fail(Fault::invalid_argument, "it is empty");
  if (text.size() > largest)
    fail(Fault::invalid_argument, "it is larger than {} MiB", largest >> 20);
  return text;
}

}  // namespace srt::cli
