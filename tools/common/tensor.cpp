#include "tools/common/tensor.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "common/error.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace srt::tools {
namespace {

constexpr std::uint64_t kLongestHeader = 16 << 20;

std::vector<char> to_c_order(const std::vector<char>& data, const TensorLayout& layout) {
  std::array<std::uint64_t, 3> shape{1, 1, 1};
  std::ranges::copy(layout.shape, shape.begin());
  const std::size_t bytes = layout.type.bytes;
  std::vector<char> ordered(data.size());
  for (std::uint64_t at = 0; at * bytes < data.size(); ++at) {
    const std::uint64_t i = at % shape[0];
    const std::uint64_t j = at / shape[0] % shape[1];
    const std::uint64_t k = at / shape[0] / shape[1];
    std::memcpy(&ordered[((i * shape[1] + j) * shape[2] + k) * bytes], &data[at * bytes], bytes);
  }
  return ordered;
}

}  // namespace

std::string ElementType::name() const {
  constexpr std::array kPrefixes{"float", "bfloat", "int", "uint"};
  return fmt::format("{}{}", kPrefixes.at(static_cast<std::size_t>(kind)), 8 * bytes);
}

std::uint64_t TensorLayout::bytes() const {
  std::uint64_t total = type.bytes;
  for (const std::uint64_t extent : shape) {
    if (__builtin_mul_overflow(total, extent, &total)) total = UINT64_MAX;
  }
  return total;
}

BinaryFile::BinaryFile(const std::string& path) : path_(path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (!error && !std::filesystem::is_regular_file(status)) refuse("it is not a plain file");
  if (!error) size_ = std::filesystem::file_size(path, error);
  if (error) refuse(error.message());
  stream_.open(path, std::ios::binary);
  if (!stream_) refuse(std::generic_category().message(errno));
  if (size_ == 0) refuse("it is empty");
}

TensorFile::TensorFile(const std::string& path, const std::optional<std::string>& name,
                       std::string_view usual_name)
    : BinaryFile(path) {
  const std::string start = read_header(0, std::min<std::uint64_t>(size(), 9));
  if (start.starts_with(kNpyMagic) || kNpyMagic.starts_with(start)) {
    if (name) refuse("a .npy file has no named tensors");
    layout_ = read_npy_header(*this);
  } else if (start.size() == 9 && start.back() == '{') {
    layout_ = read_safetensors_header(*this, name, usual_name);
  } else if (start.starts_with("PK")) {
    refuse("it is a zip archive (.npz or torch.save); use numpy.save or safetensors' save_file");
  } else {
    refuse(size() < 9 ? "it is truncated, or not a .npy or .safetensors file"
                      : "it is not a .npy or .safetensors file");
  }
  if (layout_.shape.empty() || layout_.shape.size() > 3) {
    refuse(fmt::format("it has {} dimensions, and 1 to 3 are allowed", layout_.shape.size()));
  }
  require(layout_.offset, layout_.bytes(), "data");
  refuse_more_after(std::max(layout_.offset + layout_.bytes(), layout_.file_end));
}

std::vector<char> TensorFile::read_bytes() {
  // The kernel may grant more than there is, and kill the process that then fills it.
  const auto memory =
      static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  if (layout_.bytes() > memory) refuse_as_too_large();
  std::vector<char> data(layout_.bytes());
  read(layout_.offset, data.data(), data.size());
  if (layout_.big_endian) {
    for (std::size_t at = 0; at < data.size(); at += layout_.type.bytes) {
      std::reverse(data.data() + at, data.data() + at + layout_.type.bytes);
    }
  }
  if (layout_.fortran_order) return to_c_order(data, layout_);
  return data;
}

void TensorFile::refuse_as_too_large() const {
  refuse(fmt::format("its tensor has {} bytes ({}), which do not fit in memory; save fewer rows",
                     layout_.bytes(), size_name(layout_.bytes())));
}

void BinaryFile::refuse_more_after(std::uint64_t end) const {
  if (size_ <= end) return;
  refuse(
      fmt::format("{} bytes follow its data, as when several arrays are saved to one file; "
                  "stack them, and save once",
                  size_ - end));
}

void BinaryFile::refuse(std::string_view cause) const {
  fail(Fault::invalid_argument, "{}: {}", in_quotes(path_), cause);
}

std::string BinaryFile::read_header(std::uint64_t offset, std::uint64_t bytes) {
  require(offset, bytes, "header");
  if (bytes > kLongestHeader)
    refuse(fmt::format("its header has {} bytes, and the limit is 16 MiB", bytes));
  std::string text(bytes, '\0');
  read(offset, text.data(), bytes);
  return text;
}

std::uint64_t BinaryFile::read_length(std::uint64_t offset, std::size_t bytes) {
  std::uint64_t length = 0;  // Both formats and the host are little-endian.
  std::memcpy(&length, read_header(offset, bytes).data(), bytes);
  return length;
}

void BinaryFile::read(std::uint64_t offset, char* target, std::uint64_t bytes) {
  stream_.seekg(static_cast<std::streamoff>(offset));
  if (!stream_.read(target, static_cast<std::streamsize>(bytes))) refuse("it could not be read");
}

void BinaryFile::require(std::uint64_t offset, std::uint64_t bytes, std::string_view what) const {
  const std::uint64_t held = size_ - std::min(offset, size_);
  if (bytes <= held) return;
  refuse(fmt::format("it is truncated: it claims {}{} bytes of {} and holds {}",
                     bytes == UINT64_MAX ? "at least " : "", bytes, what, held));
}

}  // namespace srt::tools
