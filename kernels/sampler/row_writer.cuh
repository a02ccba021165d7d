// Writing a value for each token of a row.
#pragma once

#include "sampler/row.cuh"

namespace srt::sampler {

/// A row of an output. Each block of the cluster writes its own tokens.
template <Dtype kType>
class RowWriter {
 public:
  RowWriter(void* rows, u64 offset) : row_(static_cast<char*>(rows) + offset * size_of(kType)) {}

  /// For the whole block. A barrier must come before any `write`, as it must after the next.
  void fill(float value) const {
    const u32 word = rounded(value) * (kType == Dtype::f32 ? 1 : 0x10001);
#pragma unroll 1
    for (u32 run = cluster::rank() * kRunTokens; run < kVocab;
         run += cluster::size() * kRunTokens) {
#pragma unroll
      for (u32 i = 0; i < kRunTokens; i += kThreads * Vector::kTokens)
        store(run + i + threadIdx.x * Vector::kTokens, Vector{{word, word, word, word}});
    }
  }

  /// Gives each token result(value, token). For the whole cluster.
  template <class AnyRow, class Result>
  void write_all(AnyRow row, Result result) const {
    row.for_each_octet(Direction::backwards, [&](u32 first, const auto& octet) {
      float results[Octet::kTokens];
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens; ++i) results[i] = result(octet[i], first + i);
      Vector vectors[Octet::kTokens / Vector::kTokens];
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens / Vector::kInWord; ++i) {
        vectors[i / 4].words[i % 4] =
            kType == Dtype::f32 ? bits_of(results[i])
                                : rounded(results[2 * i]) | rounded(results[2 * i + 1]) << 16;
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

  /// For a token that this block owns.
  void write(u32 token, float value) const { store(token, rounded(value)); }

 private:
  using Vector = Packed<16 / size_of(kType), kType>;

  static u32 rounded(float x) {
    return kType == Dtype::f32   ? bits_of(x)
           : kType == Dtype::f16 ? ptx::f32_to_f16(x)
                                 : ptx::f32_to_bf16(x);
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
};

}  // namespace srt::sampler
