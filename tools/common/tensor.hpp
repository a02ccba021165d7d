// Tensors in .npy and .safetensors files.
#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace srt::tools {

struct ElementType {
  enum class Kind { real, brain_real, signed_integer, unsigned_integer };
  Kind kind;
  std::size_t bytes;

  [[nodiscard]] bool is_integer() const { return kind >= Kind::signed_integer; }
  [[nodiscard]] std::string name() const;
};

/// Where a tensor lies in its file, and how.
struct TensorLayout {
  ElementType type{};
  std::vector<std::uint64_t> shape;
  std::uint64_t offset = 0;
  bool big_endian = false;
  bool fortran_order = false;

  /// Saturates, so that an absurd shape is too large and never wraps around.
  [[nodiscard]] std::uint64_t bytes() const;
};

/// An open file whose header has been read and checked against the file's size. Failures name the
/// file and the cause, and are Fault::invalid_argument.
class TensorFile {
 public:
  /// `name` picks one of several tensors in a .safetensors file. Without it, the only tensor is
  /// taken, or else the one called `usual_name`.
  TensorFile(const std::string& path, const std::optional<std::string>& name,
             std::string_view usual_name);

  [[nodiscard]] const TensorLayout& layout() const { return layout_; }

  /// The elements, in C order and the host's byte order.
  std::vector<char> read_elements();

  [[noreturn]] void refuse(std::string_view cause) const;

  // For the formats' header readers.
  [[nodiscard]] std::uint64_t size() const { return size_; }
  std::string read_header(std::uint64_t offset, std::uint64_t bytes);
  std::uint64_t read_length(std::uint64_t offset, std::size_t bytes);

 private:
  void read(std::uint64_t offset, char* target, std::uint64_t bytes);
  void require(std::uint64_t offset, std::uint64_t bytes, std::string_view what) const;

  std::string path_;
  std::ifstream stream_;
  std::uint64_t size_ = 0;
  TensorLayout layout_;
};

constexpr std::string_view kNpyMagic = "\x93NUMPY";

TensorLayout read_npy_header(TensorFile& file);
TensorLayout read_safetensors_header(TensorFile& file, const std::optional<std::string>& name,
                                     std::string_view usual_name);

}  // namespace srt::tools
