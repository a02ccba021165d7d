// Samples tensor-parallel bf16 logits with an engine's own NCCL communicator.
#include <nccl.h>

#include <algorithm>
#include <sampling_rt/sampling_rt.hpp>
#include <stdexcept>

/// Device memory that the engine allocates once, for its largest batch.
struct Buffers {
  char* received;  ///< plan.share rows of every rank's columns.
  char* messages;  ///< plan.message_bytes for each rank.
};

static void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(ncclGetErrorString(result));
}

/// `kernel` has a sharded spec. `args` is for the whole batch, and its logits are this rank's
/// shard, with no gaps between the rows. It only enqueues work, so it can be captured in a graph.
void sample_shards(sampling_rt::Kernel kernel, sampling_rt::SampleArgs args,
                   sampling_rt::ShardArgs shards, Buffers buffers, ncclComm_t group,
                   cudaStream_t stream) {
  const sampling_rt::ShardPlan plan = kernel.plan_shards(args, shards);
  if (plan.route == SAMPLING_RT_ROUTE_ROWS) {
    if (args.row_indices.data != nullptr) throw std::invalid_argument("this sends rows in order");
    const std::int64_t own_row_bytes = 2 * shards.widths[shards.rank];
    char* next = buffers.received;
    check(ncclGroupStart());
    for (int peer = 0; peer < shards.ranks; ++peer) {
      const std::int64_t first = std::min(peer * plan.share, args.batch);
      const std::int64_t rows = std::min(plan.share, args.batch - first);
      const std::int64_t arriving = 2 * shards.widths[peer] * plan.rows;
      check(ncclSend(static_cast<const char*>(args.logits) + first * own_row_bytes,
                     static_cast<std::size_t>(rows * own_row_bytes), ncclChar, peer, group,
                     stream));
      check(ncclRecv(next, static_cast<std::size_t>(arriving), ncclChar, peer, group, stream));
      next += arriving;
    }
    check(ncclGroupEnd());
    args.logits = buffers.received;
    args.row_stride = SAMPLING_RT_DENSE;
  }
  shards.message = buffers.messages + shards.rank * plan.message_bytes;
  shards.messages = buffers.messages;
  kernel.begin_shards(args, shards, stream);
  check(ncclAllGather(shards.message, buffers.messages,
                      static_cast<std::size_t>(plan.message_bytes), ncclChar, group, stream));
  kernel.finish_shards(args, shards, stream);
}
