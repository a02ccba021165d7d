// The audit of a verifier. Whatever came before it, a token follows the target at its node.
#include "audit/auditor.hpp"
#include "audit/logits.hpp"
#include "cpu/verify.hpp"
#include "ops/convert.hpp"

namespace srt::audit {
namespace {

void add_request(Auditor& auditor, const Spec& spec, const VerifyParams& params, u32 request) {
  const DraftTree tree = cpu::tree_of(params, request, spec.vocab);
  if (!tree.reaches(0)) return;
  const auto token_of = [&](u32 depth) {
    return depth < params.nodes
               ? id_at(params.tokens, params.wide_tokens, u64{request} * params.nodes + depth)
               : -1;
  };
  std::array<i32, kMostNodes> path{};
  u32 depth = 0;
  for (u32 node = 0;;) {
    const RowInputs inputs = tree.inputs_at(params, request, node, path.data());
    const Reference reference(logits_of(spec, params.logits, inputs), spec.chain, spec.ties,
                              parameters_of(params, inputs), foreign_tolerance(spec.vocab));
    const i64 token = token_of(depth);
    auditor.add(reference, {&token, 1}, depth);
    ++depth;
    node = token >= 0 && token < spec.vocab ? tree.child_with(node, static_cast<u32>(token)) : 0;
    if (node == 0 || token_of(depth) == -1) break;
  }
  // No target has been computed for what follows a token that was not drafted.
  for (; depth < params.nodes; ++depth) {
    if (token_of(depth) != -1) auditor.add_violation();
  }
}

}  // namespace

Report check_verified(const Spec& spec, ops::Verify call) {
  ops::refuse_unread("an output for logprobs or the kept set", call.params.reports(),
                     "by the audit of a verifier");
  call.target_and_tree(spec).check();
  const VerifyParams& params = call.params;
  Auditor auditor(spec.vocab);
  for (u32 request = 0; request < params.batch; ++request)
    add_request(auditor, spec, params, request);
  return auditor.finish();
}

}  // namespace srt::audit
