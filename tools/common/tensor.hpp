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
  std::uint64_t file_end = 0;  ///< Where the last tensor of the file ends, if that is another.
  bool big_endian = false;
  bool fortran_order = false;

  /// Saturates, so that an absurd shape is too large and never wraps around.
  [[nodiscard]] std::uint64_t bytes() const;
};

/// A plain file that is not empty. Failures name the file and the cause, and are
/// Fault::invalid_argument.
class BinaryFile {
 public:
  explicit BinaryFile(const std::string& path);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  std::string read_header(std::uint64_t offset, std::uint64_t bytes);
  std::uint64_t read_length(std::uint64_t offset, std::size_t bytes);

  /// Refuses a file that goes on after its last tensor, which ends at `end`.
  void refuse_more_after(std::uint64_t end) const;

  [[noreturn]] void refuse(std::string_view cause) const;

 protected:
  void read(std::uint64_t offset, char* target, std::uint64_t bytes);
  void require(std::uint64_t offset, std::uint64_t bytes, std::string_view what) const;

 private:
  std::string path_;
  std::ifstream stream_;
  std::uint64_t size_ = 0;
};

/// A file whose header has been read and checked against the file's size.
class TensorFile : public BinaryFile {
 public:
  /// `name` picks one of several tensors in a .safetensors file. Without it, the only tensor is
  /// taken, or else the one called `usual_name`.
  TensorFile(const std::string& path, const std::optional<std::string>& name,
             std::string_view usual_name);

  [[nodiscard]] const TensorLayout& layout() const { return layout_; }

  /// What `convert` makes of the elements, which it gets in C order and the host's byte order.
  template <class Convert>
  auto read_elements(Convert convert) {
    try {
      return convert(read_bytes());
    } catch (const std::bad_alloc&) {
      refuse_as_too_large();
    }
  }

 private:
  std::vector<char> read_bytes();
  [[noreturn]] void refuse_as_too_large() const;

  TensorLayout layout_;
};

constexpr std::string_view kNpyMagic = "\x93NUMPY";

TensorLayout read_npy_header(BinaryFile& file);
TensorLayout read_safetensors_header(BinaryFile& file, const std::optional<std::string>& name,
                                     std::string_view usual_name);

struct ListedTensor {
  std::string name;
  std::string dtype;  ///< As the file spells it, such as "BF16".
  std::vector<std::uint64_t> shape;
};

/// Every tensor of a .safetensors file, from its header alone.
std::vector<ListedTensor> list_safetensors(const std::string& path);

}  // namespace srt::tools
