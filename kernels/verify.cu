// Verifies speculative drafts. A cluster of blocks follows a request's accepted path. Where that
// would leave the GPU idle, an earlier launch has a cluster for each of the leading nodes.
#include "verify/judge.cuh"

namespace srt {
namespace {

/// Takes the walk as far as the earlier launch's verdicts go. For one thread.
void follow_verdicts(const VerifyParams& params, u32 request) {
  Speculation& own = shared().speculation;
  Walk walk = own.walk;
  while (!walk.done && walk.node < params.judged_ahead) {
    walk.step(params, request, Verdict::unpack(own.verdicts[walk.node]), cluster::rank() == 0);
  }
  own.walk = walk;
}

void load(const VerifyParams& params, u32 request, u32 first_node) {
  Speculation& own = shared().speculation;
  const bool may_judge = params.judges_ahead || params.judged_ahead < params.nodes;
  if (may_judge && threadIdx.x < params.nodes) own.tree.load(params, request, threadIdx.x);
  if (const u32 node = threadIdx.x - kMostNodes;
      !params.judges_ahead && node < params.judged_ahead) {
    const u64 at = u64{request} * params.nodes + node;
    own.verdicts[node] = static_cast<const u32*>(params.tokens)[params.wide_tokens ? 2 * at : at];
  }
  if (threadIdx.x == 0) own.walk = {first_node};
  cluster::sync();  // Every block has its verdicts before the first overwrites them.
  if (may_judge && threadIdx.x == warp::kLanes) own.tree.link(params, kVocab);
}

}  // namespace

// With the registers of half a multiprocessor it spills, and is a tenth slower on an H200.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    sampling_rt_verify(const __grid_constant__ VerifyParams params) {
  wait_for_earlier_kernels();
  const u32 index = cluster::index();
  const u32 request = params.judges_ahead ? index / params.judged_ahead : index;
  const u32 first_node = params.judges_ahead ? index % params.judged_ahead : 0;
  if (params.judges_ahead || params.judged_ahead == 0) {
    Row(params.logits, params.target_offset(request, first_node)).prefetch_first_tiles();
  }
  load(params, request, first_node);
  if (params.judged_ahead == params.nodes) let_next_kernel_start();  // The second launch is light.

  Speculation& own = shared().speculation;
#pragma unroll 1
  while (true) {
    if (threadIdx.x == 0 && !params.judges_ahead) follow_verdicts(params, request);
    __syncthreads();
    if (own.walk.done) return;
    const Verdict verdict =
        own.tree.reaches(own.walk.node) ? Judge(params, request).verdict() : Verdict{};
    cluster::sync();  // No block still reads this node's shared memory.
    if (params.judges_ahead) {
      if (cluster::rank() == 0 && threadIdx.x == 0)
        params.write_token(request * params.nodes + first_node, verdict.packed());
      return;
    }
    if (threadIdx.x == 0) own.walk.step(params, request, verdict, cluster::rank() == 0);
  }
}

}  // namespace srt
