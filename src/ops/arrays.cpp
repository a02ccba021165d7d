#include "ops/arrays.hpp"

#include <cstring>

#include "common/error.hpp"

namespace srt::ops {
namespace {

/// Whether the array has a byte from `start` up to `end`.
bool has_bytes_in(const Arrays::Array& array, std::uintptr_t start, std::uintptr_t end) {
  const Extent extent = array.extent();
  const std::uintptr_t first = std::max(start, array.address);
  if (first >= std::min<u64>(end, array.address + extent.span_bytes())) return false;
  if (!extent.has_gaps()) return true;
  const u64 in_row = (first - array.address) % extent.stride_bytes();
  return in_row < extent.row_bytes() || first - in_row + extent.stride_bytes() < end;
}

/// The rows of one may lie in the gaps of the other, as two sets of columns of one buffer do.
bool overlap(const Arrays::Array& one, const Arrays::Array& other) {
  const Extent extent = one.extent();
  if (!has_bytes_in(other, one.address, one.address + extent.span_bytes())) return false;
  if (!extent.has_gaps()) return true;
  for (u64 row = 0; row < extent.rows; ++row) {
    const std::uintptr_t start = one.address + row * extent.stride_bytes();
    if (has_bytes_in(other, start, start + extent.row_bytes())) return true;
  }
  return false;
}

}  // namespace

void Arrays::refuse_null(const char* name) { reject(name, "null", "set"); }

void Arrays::check() const {
  for (const Array& array : all()) {
    if ((array.address & (array.element_bytes - 1)) != 0) {
      reject(array.name, fmt::format("{:#x}", array.address),
             fmt::format("aligned to its {}-byte elements", array.element_bytes));
    }
  }
  for (const Array& output : all()) {
    if (!output.written) continue;
    const std::uintptr_t end = output.address + output.extent().span_bytes();
    for (const Array& other : all()) {
      if (other.address >= end || &other == &output || !overlap(output, other)) continue;
      fail(Fault::invalid_argument, "{} overlaps {}, but an output must have memory of its own",
           output.name, other.name);
    }
  }
}

Staging::Staging(const driver::Context& context, const Arrays& arrays) : scope_(context) {
  for (const Arrays::Array& array : arrays.all()) {
    // Outputs are copied too, so that what a launch does not write stays as the host has it.
    driver::DeviceMemory copy(reinterpret_cast<const void*>(array.address),
                              array.extent().span_bytes());
    const void* on_device = copy.get();
    std::memcpy(array.field, static_cast<const void*>(&on_device), sizeof on_device);
    copies_.emplace_back(array, std::move(copy));
  }
}

void Staging::finish() const {
  for (const auto& [array, copy] : copies_) {
    if (!array.written) continue;
    const Extent extent = array.extent();
    auto* host = reinterpret_cast<char*>(array.address);
    if (!extent.has_gaps()) {
      copy.download(host, extent.span_bytes());
      continue;
    }
    std::vector<char> span(extent.span_bytes());  // Its gaps may hold another output.
    copy.download(span.data(), span.size());
    for (u64 at = 0; at < span.size(); at += extent.stride_bytes())
      std::memcpy(host + at, &span[at], extent.row_bytes());
  }
}

}  // namespace srt::ops
