# Script: writes the files of FOLDER named in FILES into the C++ source OUTPUT.
set(entries "")
foreach(name IN LISTS FILES)
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "      {\"${name}\", R\"kernel_source(${text})kernel_source\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"jit/recipe.hpp\"

const srt::jit::Sources& srt::jit::embedded_sources() {
  static const Sources sources{
${entries}  };
  return sources;
}
")
