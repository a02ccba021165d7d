// Writes out the distribution that `sample` would draw from. One cluster of blocks takes a row.
#include "sample/choose.cuh"

namespace srt {
namespace {

constexpr bool kWritesProbs = Config::kOutput == Values::probs;

template <Dtype kType>
u32 rounded(float x) {
  return kType == Dtype::f32   ? bits_of(x)
         : kType == Dtype::f16 ? ptx::f32_to_f16(x)
                               : ptx::f32_to_bf16(x);
}

/// A row of the output, in one dtype.
template <Dtype kType>
class Output {
 public:
  Output(const FilterParams& params, u32 index, Distribution<Weigher> distribution)
      : row_(static_cast<char*>(params.out) + index * params.out_stride * size_of(kType)),
        distribution_(distribution) {}

  /// Where the candidates include every kept token, the row is not read again.
  void write_candidates() const {
    const u32 cut =
        rounded<kType>(kWritesProbs ? 0 : -infinity()) * (kType == Dtype::f32 ? 1 : 0x10001);
#pragma unroll 1
    for (u32 run = cluster::rank() * kRunTokens; run < kVocab;
         run += cluster::size() * kRunTokens) {
#pragma unroll
      for (u32 i = 0; i < kRunTokens; i += kThreads * Packed::kTokens)
        store(run + i + threadIdx.x * Packed::kTokens, Packed{{cut, cut, cut, cut}});
    }
    __syncthreads();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < shared().listed; i += kThreads) {
      const Key key = shared().candidates[i];
      if (key >= shared().kept.last && cluster::owns(index_of(key)))
        store(index_of(key), rounded<kType>(result(value_of(key), index_of(key))));
    }
  }

  void write_octets(Row row) const {
    row.for_each_octet(Direction::backwards, [&](u32 first, const Row::Octet& octet) {
      float results[Octet::kTokens];
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens; ++i) results[i] = result(octet[i], first + i);
      Packed vectors[Octet::kTokens / Packed::kTokens];
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens / Packed::kInWord; ++i) {
        vectors[i / 4].words[i % 4] =
            kType == Dtype::f32
                ? bits_of(results[i])
                : rounded<kType>(results[2 * i]) | rounded<kType>(results[2 * i + 1]) << 16;
      }
      if constexpr (kType == Dtype::f32) {
        // Neighbours swap halves, so that each store fills whole sectors.
        const bool odd = warp::lane() % 2 != 0;
        Packed early;
        Packed late;
#pragma unroll
        for (u32 i = 0; i < 4; ++i) {
          const u32 other =
              __shfl_xor_sync(warp::kAll, odd ? vectors[0].words[i] : vectors[1].words[i], 1);
          early.words[i] = odd ? other : vectors[0].words[i];
          late.words[i] = odd ? vectors[1].words[i] : other;
        }
        store(first - (odd ? 4 : 0), early);
        store(first + (odd ? 4 : 8), late);
      } else {
        store(first, vectors[0]);
      }
    });
  }

 private:
  using Packed = Piece<16 / size_of(kType), kType>;

  float result(float x, u32 token) const {
    return kWritesProbs ? distribution_.probability(x, token)
                        : distribution_.logit(x, token, largest_of(kType));
  }

  void store(u32 token, u32 bits) const {
    if constexpr (kType == Dtype::f32) {
      reinterpret_cast<u32*>(row_)[token] = bits;
    } else {
      reinterpret_cast<u16*>(row_)[token] = static_cast<u16>(bits);
    }
  }

  /// Stores those that lie in the vocabulary.
  void store(u32 first, const Packed& packed) const {
    if (first >= kVocab) return;
    if (Vocabulary<kType, Values::logits>::has_vectors(row_, first, first + Packed::kTokens)) {
      const u32* words = packed.words;
      *reinterpret_cast<uint4*>(row_ + first * size_of(kType)) = {words[0], words[1], words[2],
                                                                  words[3]};
      return;
    }
#pragma unroll
    for (u32 i = 0; i < Packed::kTokens; ++i) {
      if (first + i < kVocab)
        store(first + i, packed.words[i / Packed::kInWord] >> i % Packed::kInWord * 16);
    }
  }

  char* row_;
  Distribution<Weigher> distribution_;
};

template <Dtype kType>
void write_row(const FilterParams& params, u32 index, Row row, float top) {
  const Output<kType> output(params, index, drawn_from(top));
  if (shared().listed != 0) {
    output.write_candidates();
  } else {
    output.write_octets(row);
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    sampling_rt_filter(const __grid_constant__ FilterParams params) {
  const u32 index = cluster::index();
  const SourceRow source = params.source(index);
  const Row row(params.logits, source.index * params.row_stride);

  begin(params, index, source, row);
  const Scan scan = scan_row(row, [](u32, u32) {});
  let_next_kernel_start_unless_crowded();
  choose(row, scan);

  if (cluster::rank() == 0 && threadIdx.x == 0) params.report(index, status_of(scan.top));
  if (kDtype == Dtype::f32 || params.f32_out) {
    write_row<Dtype::f32>(params, index, row, scan.top);
  } else {
    write_row<kDtype>(params, index, row, scan.top);
  }
  cluster::leave();
}

}  // namespace srt
