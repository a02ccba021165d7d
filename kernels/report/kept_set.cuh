// The tokens that the cut keeps: their number, their bitmask, the first of them, and their entropy.
#pragma once

#include "core/report_params.hpp"
#include "report/leaders.cuh"
#include "sampler/storage.cuh"

namespace srt::report {

/// Lives in shared memory, and clears itself.
class KeptWriter {
 public:
  /// Returns the sum of the kept tokens' moments, `with_moment`. `cut` is as the sampler left it.
  /// For the whole cluster. The other blocks read it until the next barrier of that.
  u64 write(const ReportParams& params, u32 output, Row row, const RowStorage& cut, float row_max,
            bool with_moment) {
    const Boundary last = Boundary::at(cut.kept.last);
    const Weigher weigher = cut.weigher(row_max);
    u32* const mask = Config::kKept ? params.kept_mask(output, kVocab) : nullptr;
    const u32 listed = warp::uniform(cut.listed);
    if (threadIdx.x == 0) moment_ = count_ = 0;
    if (mask != nullptr) clear_own_words(mask);
    __syncthreads();

    u32 count = 0;
    u64 moment = 0;
#pragma unroll 1
    for (u32 i = threadIdx.x; i < listed; i += kThreads) {
      const Key key = cut.candidates.keys()[i];
      if (!cut.keeps(key)) continue;
      ++count;
      if (with_moment) moment += weigher.moment(value_of(key));
      if (mask != nullptr && block_owns(index_of(key)))
        atomicOr(mask + index_of(key) / 32, 1U << index_of(key) % 32);
    }
    const auto add_octet = [&](u32 first, const Row::Octet& octet) {
      const u32 bits = octet.max() >= last.value ? kept_bits(octet, first, last) : 0;
      if (bits == 0) return;
      count += __popc(bits);
      if (mask != nullptr) reinterpret_cast<u8*>(mask)[first / 8] = bits;
      if (!with_moment) return;
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens; ++i)
        moment += (bits >> i & 1) != 0 ? weigher.moment(octet[i]) : 0;
    };
    const TileFilter filter{cut.summed_tiles(), last.value};
    if constexpr (Config::kKept) {
      leaders_.list({params.kept.width, cut.kept.last, cut.first_key(row_max)}, cut.leading,
                    cut.candidates.keys(), listed, row, filter, add_octet, [&](u32 place, Key key) {
                      params.write_kept_id(output, place, key != 0 ? i64{index_of(key)} : -1);
                    });
    } else if (listed == 0) {
      row.for_each_octet(Direction::backwards, add_octet, filter);
    }

    count = warp::sum(count);
    moment = warp::sum(moment);
    if (warp::lane() == 0) {
      atomicAdd(&count_, count);
      if (with_moment) atomicAdd(&moment_, moment);
    }
    // Every block has the whole list, but only its own part of the row.
    listed != 0 ? __syncthreads() : cluster::sync();
    if (with_moment) moment = listed != 0 ? moment_ : cluster::total(moment_);
    if (cluster::rank() == 0 && warp::index() == 0) {
      count = listed != 0 ? count_ : cluster::total(count_);
      if (threadIdx.x == 0) params.write_kept_count(output, count);
    }
    return moment;
  }

 private:
  static constexpr u32 kWords = divide_up(kVocab, 32U);

  static void clear_own_words(u32* mask) {
#pragma unroll 1
    for (u32 word = threadIdx.x; word < kWords; word += kThreads) {
      if (block_owns(32 * word)) mask[word] = 0;
    }
  }

  Leaders leaders_;
  u64 moment_;
  u32 count_;
};

}  // namespace srt::report
