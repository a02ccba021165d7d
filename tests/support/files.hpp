// Files and programs for tests.
#pragma once

#include <filesystem>
#include <fstream>

#include "common/json.hpp"
#include "tools/common/process.hpp"

namespace srt::test {

using tools::read_file;
using tools::TemporaryFolder;
using Words = std::vector<std::string>;

inline std::string write_file(const std::string& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

/// Moves the time of a file's last change into the past.
inline void age(const std::string& path, std::chrono::hours by) {
  std::filesystem::last_write_time(path, std::filesystem::last_write_time(path) - by);
}

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                       bool fortran = false, char version = 1) {
  const std::string header = "{'descr': '" + descr +
                             "', 'fortran_order': " + (fortran ? "True" : "False") +
                             ", 'shape': " + shape + ", }   \n";
  return std::string("\x93NUMPY") + version + '\0' +
         bytes_of(std::vector{header.size()}).substr(0, version == 1 ? 2 : 4) + header + data;
}

inline std::string safetensors(const std::string& header, const std::string& data) {
  return bytes_of(std::vector{header.size()}) + header + data;
}

inline std::vector<Json> read_lines(const std::string& path) {
  std::vector<Json> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(Json::parse(line));
  return lines;
}

inline Words files_under(const std::string& folder, const std::string& extension) {
  Words paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == extension) paths.push_back(entry.path());
  }
  return paths;
}

/// The command line of sampling-rt. `environment` is arguments for env(1).
inline Words cli_command(const Words& arguments, Words environment = {}) {
  environment.insert(environment.begin(), "env");
  environment.push_back(
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("sampling-rt"));
  environment.insert(environment.end(), arguments.begin(), arguments.end());
  return environment;
}

inline tools::Finished cli(const Words& arguments, Words environment = {}) {
  return tools::run(cli_command(arguments, std::move(environment)));
}

inline std::filesystem::path emulator_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "emulator";
}

/// The environment of a program that sees only these emulated GPUs, as "75 90".
inline Words with_gpus(const std::string& archs) {
  return {"LD_LIBRARY_PATH=" + emulator_folder().string(), "EMULATED_GPUS=" + archs};
}

inline Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace srt::test
