// Writes out the distribution that `sample` would draw from. One cluster of blocks takes a row.
#include "sample/choose.cuh"

namespace srt {
namespace {

constexpr bool kWritesProbs = Config::kOutput == Values::probs;

using Floats = Piece<8, Dtype::f32>;

template <Dtype kType>
u32 rounded(float x) {
  return kType == Dtype::f32   ? bits_of(x)
         : kType == Dtype::f16 ? ptx::f32_to_f16(x)
                               : ptx::f32_to_bf16(x);
}

/// Stores those of eight values that lie in the vocabulary.
template <Dtype kType>
void store(void* out, u64 row_offset, u32 first, const Floats& values) {
  char* row = static_cast<char*>(out) + row_offset * size_of(kType);
  if (first >= kVocab) return;
  if (Vocabulary<kType, Values::logits>::has_vectors(row, first, first + 8)) {
    auto* vectors = reinterpret_cast<uint4*>(row + first * size_of(kType));
    const auto word = [&](u32 i) {
      return kType == Dtype::f32
                 ? values.words[i]
                 : rounded<kType>(values[2 * i]) | rounded<kType>(values[2 * i + 1]) << 16;
    };
#pragma unroll
    for (u32 i = 0; i < Piece<8, kType>::kWords; i += 4)
      vectors[i / 4] = {word(i), word(i + 1), word(i + 2), word(i + 3)};
    return;
  }
#pragma unroll
  for (u32 i = 0; i < 8; ++i) {
    if (first + i >= kVocab) break;
    if constexpr (kType == Dtype::f32) {
      reinterpret_cast<u32*>(row)[first + i] = values.words[i];
    } else {
      reinterpret_cast<u16*>(row)[first + i] = static_cast<u16>(rounded<kType>(values[i]));
    }
  }
}

/// A tile with no kept token is not read again.
void write_row(const FilterParams& params, u32 index, Row row, Distribution<Weigher> distribution) {
  const bool f32_out = kDtype == Dtype::f32 || params.f32_out;
  const float largest = f32_out ? kLargestFloat : largest_of(kDtype);
  const auto write = [&](u32 first, const Floats& values) {
    if (f32_out) {
      store<Dtype::f32>(params.out, index * params.out_stride, first, values);
    } else {
      store<kDtype>(params.out, index * params.out_stride, first, values);
    }
  };
  Floats cut;
#pragma unroll
  for (u32& word : cut.words) word = kWritesProbs ? 0 : minus_infinity_word(Dtype::f32);

  const float floor = distribution.last().value;
  row.for_each_slot([&](u32 slot) {
    const u32 tile = cluster::tile_in(slot);
    const u32 next = slot + kWarps;
    if (cluster::tile_in(next) < kTiles && shared().tiles[next].top >= floor) row.prefetch(next);
    if (warp::uniform(shared().tiles[slot].top) < floor) {
#pragma unroll 1
      for (u32 i = 0; i < TileShare::kPieces; ++i) write(TileShare::first_token(tile, i), cut);
      return;
    }
    row.for_each_octet_of(tile, row.load_tile(tile), [&](u32 first, const Row::Octet& octet) {
      Floats values = cut;
      if (octet.top() >= floor) {
#pragma unroll
        for (u32 i = 0; i < 8; ++i) {
          values.words[i] =
              bits_of(kWritesProbs ? distribution.probability(octet[i], first + i)
                                   : distribution.logit(octet[i], first + i, largest));
        }
      }
      write(first, values);
    });
  });
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    sampling_rt_filter(const __grid_constant__ FilterParams params) {
  ptx::wait_for_earlier_kernels();
  const u32 index = cluster::index();
  const SourceRow source = params.source(index);
  const Row row(params.logits, source.index * params.row_stride);

  prefetch(params.preparation, index, row);
  begin(params, index, source);
  const Scan scan = scan_row(row, [](u32) {});
  choose(row, scan);

  if (cluster::rank() == 0 && threadIdx.x == 0) params.report(index, status_of(scan.top));
  write_row(params, index, row, drawn_from(scan.top));
  cluster::leave();
}

}  // namespace srt
