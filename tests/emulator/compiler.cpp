// A stand-in for NVRTC. Its "cubin" is the size of a shared library, and then that library.
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <map>
#include <span>

#include "tools/common/process.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier): nvrtc.h names it.
struct _nvrtcProgram {
  std::string main_file;
  std::map<std::string, std::string> files;
  std::string log = {};
  std::string cubin = {};
};

namespace {

constexpr std::array kArchs{80, 86, 89, 90, 100, 120};

/// Replaces the one occurrence of EMULATED_FAULT_FROM with EMULATED_FAULT_TO, if those are set.
bool plant_fault(_nvrtcProgram& program) {
  const char* from = std::getenv("EMULATED_FAULT_FROM");
  const char* to = std::getenv("EMULATED_FAULT_TO");
  if (from == nullptr || to == nullptr) return true;
  int found = 0;
  for (auto& [name, text] : program.files) {
    for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos;
         at += std::strlen(to)) {
      text.replace(at, std::strlen(from), to);
      ++found;
    }
  }
  program.log = "the text of the fault occurs " + std::to_string(found) + " times";
  return found == 1;
}

std::string own_path() {
  Dl_info where{};
  ::dladdr(reinterpret_cast<const void*>(&nvrtcVersion), &where);
  return std::filesystem::absolute(where.dli_fname);
}

}  // namespace

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 99;  // No real NVRTC shares its keys.
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "the host compiler failed"; }

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchs.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* archs) {
  std::ranges::copy(kArchs, archs);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* text, const char* name, int count,
                               const char* const* headers, const char* const* names) {
  *program = new _nvrtcProgram{name, {{name, text}}};
  for (int i = 0; i < count; ++i) (*program)->files[names[i]] = headers[i];
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  if (!plant_fault(*program)) return NVRTC_ERROR_COMPILATION;
  std::string entry =
      "#include \"" SRT_SHIM "/intrinsics.hpp\"\n#include \"" + program->main_file + "\"\n";
  const std::string& source = program->files[program->main_file];
  constexpr std::string_view kPrefix = "sampling_rt_";
  for (std::size_t at = source.find(kPrefix); at != std::string::npos;
       at = source.find(kPrefix, at + 1)) {
    const std::string kernel = source.substr(at, source.find('(', at) - at);
    entry.append("extern \"C\" [[gnu::visibility(\"default\")]] void emulated_").append(kernel);
    entry.append("(const void* params) { call_kernel(srt::")
        .append(kernel)
        .append(", params); }\n");
  }
  program->files["entry.cpp"] = entry;
  program->files["device/ptx.cuh"] = "#include \"" SRT_SHIM "/ptx.cuh\"";
  const srt::tools::TemporaryFolder folder;
  for (const auto& [name, text] : program->files) {
    std::filesystem::create_directories(std::filesystem::path(folder / name).parent_path());
    std::ofstream(folder / name) << text;
  }
  std::vector<std::string> command{SRT_HOST_COMPILER,
                                   "-std=c++20",
                                   "-O1",
                                   "-shared",
                                   "-fPIC",
                                   "-w",
                                   "-fvisibility=hidden",
                                   "-ffp-contract=off",
                                   "-fno-strict-aliasing",
                                   "-fwrapv",
                                   "-fmacro-prefix-map=" + folder.path() + "/=",
                                   "-I" + folder.path(),
                                   folder / "entry.cpp",
                                   own_path(),
                                   "-o",
                                   folder / "module.so"};
  constexpr std::string_view kArchOption = "--gpu-architecture=sm_";
  for (const std::string_view option : std::span(options, static_cast<std::size_t>(count))) {
    if (option.starts_with(kArchOption))
      command.push_back("-D__CUDA_ARCH__=" + std::string(option.substr(kArchOption.size())) + "0");
  }
  const srt::tools::Finished run = srt::tools::run(command);
  program->log = run.err;
  const std::string library = srt::tools::read_file(folder / "module.so");
  const std::size_t size = library.size();
  program->cubin = std::string(reinterpret_cast<const char*>(&size), sizeof size) + library;
  return run.status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
  *size = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  *size = program->cubin.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  std::ranges::copy(program->cubin, cubin);
  return NVRTC_SUCCESS;
}
