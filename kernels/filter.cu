// Writes out the distribution that `sample` would draw from. One cluster of blocks takes a row.
#include "sampler/sampler.cuh"

namespace srt {
namespace {

using namespace sampler;

constexpr bool kWritesProbs = Config::kOutput == Values::probs;

struct Policy {
  static constexpr u32 kResidentBlocks = kShape.resident_blocks(__CUDA_ARCH__ / 10, false);
  static constexpr bool kKeepsCut = true;
  static constexpr bool kKeepsTileMaxima = false;
};

struct Storage {
  RowStorage row;
  ScratchStorage scratch;
};
static_assert(sizeof(Storage) <= kShape.declared_bytes(false));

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
  void write_candidates(const RowStorage& s) const {
    const u32 cut =
        rounded<kType>(kWritesProbs ? 0 : -infinity()) * (kType == Dtype::f32 ? 1 : 0x10001);
#pragma unroll 1
    for (u32 run = cluster::rank() * kRunTokens; run < kVocab;
         run += cluster::size() * kRunTokens) {
#pragma unroll
      for (u32 i = 0; i < kRunTokens; i += kThreads * Vector::kTokens)
        store(run + i + threadIdx.x * Vector::kTokens, Vector{{cut, cut, cut, cut}});
    }
    __syncthreads();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < s.listed; i += kThreads) {
      const Key key = s.candidates.keys()[i];
      if (key >= s.kept.last && block_owns(index_of(key)))
        store(index_of(key), rounded<kType>(result(value_of(key), index_of(key))));
    }
  }

  void write_octets(Row row) const {
    row.for_each_octet(Direction::backwards, [&](u32 first, const Row::Octet& octet) {
      float results[Octet::kTokens];
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens; ++i) results[i] = result(octet[i], first + i);
      Vector vectors[Octet::kTokens / Vector::kTokens];
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens / Vector::kInWord; ++i) {
        vectors[i / 4].words[i % 4] =
            kType == Dtype::f32
                ? bits_of(results[i])
                : rounded<kType>(results[2 * i]) | rounded<kType>(results[2 * i + 1]) << 16;
      }
      if constexpr (kType == Dtype::f32) {
        // Neighbours swap halves, so that each store fills whole sectors.
        const bool odd = warp::lane() % 2 != 0;
        Vector early;
        Vector late;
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
  using Vector = Packed<16 / size_of(kType), kType>;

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
  void store(u32 first, const Vector& vector) const {
    if (first >= kVocab) return;
    if (Vocabulary<kType, Values::logits>::has_vectors(row_, first, first + Vector::kTokens)) {
      const u32* words = vector.words;
      *reinterpret_cast<uint4*>(row_ + first * size_of(kType)) = {words[0], words[1], words[2],
                                                                  words[3]};
      return;
    }
#pragma unroll
    for (u32 i = 0; i < Vector::kTokens; ++i) {
      if (first + i < kVocab)
        store(first + i, vector.words[i / Vector::kInWord] >> i % Vector::kInWord * 16);
    }
  }

  char* row_;
  Distribution<Weigher> distribution_;
};

template <Dtype kType>
void write_row(const Output<kType>& output, Row row, const RowStorage& s) {
  if (s.listed != 0) {
    output.write_candidates(s);
  } else {
    output.write_octets(row);
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, Policy::kResidentBlocks)
    sampling_rt_filter(const __grid_constant__ FilterParams params) {
  Storage& s = ptx::dynamic_shared<Storage>();
  const Sampler<Policy> sampler(s.row, s.scratch);
  const u32 index = cluster::index();

  const Row row = sampler.begin(params, index);
  const Scan scan = sampler.scan(row);
  let_next_kernel_start_unless_crowded();
  sampler.choose(row, scan, {0, true});

  if (cluster::rank() == 0 && threadIdx.x == 0) params.report(index, sampler.status(scan.max));
  if (kDtype == Dtype::f32 || params.f32_out) {
    write_row<Dtype::f32>({params, index, sampler.distribution(scan.max)}, row, s.row);
  } else {
    write_row<kDtype>({params, index, sampler.distribution(scan.max)}, row, s.row);
  }
  cluster::leave();
}

}  // namespace srt
