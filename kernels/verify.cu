// Verifies speculative drafts. A cluster of blocks walks along a request's accepted path. Where
// that would leave the GPU idle, a parallel launch comes first, with a cluster for each leading
// node.
#include "verify/node.cuh"

namespace srt {
namespace {

using namespace verify;

struct Storage {
  NodeVerifier::Storage node;
  DraftTree tree;
  Walk walk;
  u32 verdicts[kMostNodes];  ///< Of the parallel launch.
};
static_assert(sizeof(Storage) <= kShape.declared_bytes(kRejection));

/// Takes the walk as far as the parallel launch's verdicts go. For one thread.
void follow_verdicts(Storage& s, const VerifyParams& params, u32 request) {
  Walk walk = s.walk;
  while (!walk.done && walk.node < params.parallel_nodes)
    walk.step(params, request, Verdict::unpack(s.verdicts[walk.node]), cluster::rank() == 0);
  s.walk = walk;
}

void load(Storage& s, const VerifyParams& params, u32 request, u32 first_node) {
  const bool needs_tree = params.is_parallel_launch || params.parallel_nodes < params.nodes;
  if (needs_tree && threadIdx.x < params.nodes) s.tree.load(params, request, threadIdx.x);
  if (const u32 node = threadIdx.x - kMostNodes;
      !params.is_parallel_launch && node < params.parallel_nodes) {
    const u64 at = u64{request} * params.nodes + node;
    s.verdicts[node] = static_cast<const u32*>(params.tokens)[params.wide_tokens ? 2 * at : at];
  }
  if (threadIdx.x == 0) s.walk = {first_node};
  cluster::sync();  // Every block has its verdicts before the first overwrites them.
  if (needs_tree && threadIdx.x == warp::kLanes) s.tree.link(params, kVocab);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, Policy::kResidentBlocks)
    sampling_rt_verify(const __grid_constant__ VerifyParams params) {
  Storage& s = ptx::dynamic_shared<Storage>();
  wait_for_earlier_kernels();
  const u32 index = cluster::index();
  // A chain's last node has no draft to weigh, and is never slow, so the earlier ones start first.
  const u32 first_node = params.is_parallel_launch ? index / params.batch : 0;
  const u32 request = index - first_node * params.batch;
  if (params.is_parallel_launch || params.parallel_nodes == 0)
    Row(params.logits, params.target_offset(request, first_node)).prefetch_first_tiles();
  load(s, params, request, first_node);
  if (params.parallel_nodes == params.nodes) let_next_kernel_start();  // The walk is then light.

#pragma unroll 1
  while (true) {
    if (threadIdx.x == 0 && !params.is_parallel_launch) follow_verdicts(s, params, request);
    __syncthreads();
    if (s.walk.done) return;
    const Verdict verdict = s.tree.reaches(s.walk.node)
                                ? NodeVerifier(s.node, s.tree, s.walk, params, request).verdict()
                                : Verdict{};
    cluster::sync();  // No block still reads this node's shared memory.
    if (params.is_parallel_launch) {
      if (cluster::rank() == 0 && threadIdx.x == 0)
        params.write_token(request, first_node, verdict.packed());
      return;
    }
    if (threadIdx.x == 0) s.walk.step(params, request, verdict, cluster::rank() == 0);
  }
}

}  // namespace srt
