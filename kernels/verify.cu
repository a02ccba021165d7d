// Verifies speculative drafts. A cluster of blocks walks along a request's accepted path. Where
// that would leave the GPU idle, a parallel launch comes first, with a cluster for each leading
// node. Where logprobs or kept sets are wanted, a launch with a cluster for each token follows.
#include "verify/node.cuh"

namespace srt {
namespace {

using namespace verify;

using Verifier = NodeVerifier<RuleWalk<>>;

struct Storage {
  Verifier::Storage node;
  DraftTree tree;
  RuleWalk<> walk;
  u32 verdicts[kMostNodes];  ///< Of the parallel launch.
};
static_assert(sizeof(Storage) <= kShape.storage_bytes());

/// Takes the walk as far as the parallel launch's verdicts go. For one thread.
void follow_verdicts(Storage& s, const VerifyParams& params, u32 request) {
  const auto follow = [&](auto& walk) {
    while (!walk.done && walk.node < params.parallel_nodes && walk.takes_parallel_verdict()) {
      walk.step(params, request, s.tree, Verdict::unpack(s.verdicts[walk.node]),
                cluster::rank() == 0);
    }
  };
  if constexpr (kBlock) {
    follow(s.walk);
  } else {  // It is quicker in registers.
    RuleWalk<> walk = s.walk;
    follow(walk);
    s.walk = walk;
  }
}

/// `place` is the first node, or in Pass::report the depth of a token. A barrier must follow.
void load(Storage& s, const VerifyParams& params, u32 request, NodeRows rows, u32 place) {
  const bool walks = params.pass == Pass::walk;
  const bool needs_tree = kBlock || !walks || params.parallel_nodes < params.nodes;
  if (needs_tree && threadIdx.x < params.nodes) s.tree.load(params, request, rows, threadIdx.x);
  if (const u32 node = threadIdx.x - kMostNodes; walks && node < params.parallel_nodes) {
    const u64 at = u64{request} * params.nodes + node;
    s.verdicts[node] = static_cast<const u32*>(params.tokens)[params.wide_tokens ? 2 * at : at];
  }
  if (threadIdx.x == 0) s.walk.start(place);
  cluster::sync();  // Every block has its verdicts before the first overwrites them.
  if (!needs_tree || threadIdx.x != (kBlock ? 0 : warp::kLanes)) return;
  s.tree.link(params, kVocab);
  if (report::kReports && params.pass == Pass::report)
    s.walk.start(s.tree.node_before(params.tokens_of(request), place));
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, Policy::kResidentBlocks)
    sampling_rt_verify(const __grid_constant__ VerifyParams params) {
  Storage& s = ptx::dynamic_shared<Storage>();
  wait_for_earlier_kernels();
  const bool walks = params.pass == Pass::walk;
  const bool reports = report::kReports && params.pass == Pass::report;
  const u32 index = cluster::index();
  // A chain's last node has no draft to weigh, and is never slow, so the earlier ones start first.
  const u32 place = walks ? 0 : index / params.batch;
  const u32 request = index - place * params.batch;
  const NodeRows rows = params.rows_of(request);
  if (reports && warp::uniform(rows.count == 0 || params.tokens_of(request)[place] < 0)) {
    if (cluster::rank() == 0)
      params.write_nothing(request * params.nodes + place, kVocab, threadIdx.x, kThreads);
    return;
  }
  if (place < rows.count && (walks ? params.parallel_nodes == 0 : !reports)) {
    Row(params.logits, params.target_start(request, rows) + place * params.row_stride)
        .prefetch_first_tiles();
  }
  load(s, params, request, rows, place);
  if (params.parallel_nodes == params.nodes) let_next_kernel_start();  // The walk is then light.

#pragma unroll 1
  while (true) {
    if (threadIdx.x == 0 && walks) follow_verdicts(s, params, request);
    __syncthreads();
    if (s.walk.done) return;
    const Verifier verifier(s.node, s.tree, s.walk, params, request);
    const Verdict verdict = verifier.needs_row() ? verifier.verdict() : verifier.without_row();
    cluster::sync();  // No block still reads this node's shared memory.
    if (!walks) {
      if (!reports && cluster::rank() == 0 && threadIdx.x == 0)
        params.write_token(request, place, verdict.packed());
      return;
    }
    if (threadIdx.x == 0) s.walk.step(params, request, s.tree, verdict, cluster::rank() == 0);
  }
}

}  // namespace srt
