// The bits of every deterministic output, as release 0.1.0 gave them. The CPU and the GPU share
// their arithmetic, so only a record can show that both have moved. A change here breaks users.
#include "cache/digest.hpp"
#include "tests/support/drafted.hpp"
#include "tests/support/files.hpp"
#include "tests/support/request_batch.hpp"
#include "tests/support/selection.hpp"

namespace srt::test {
namespace {

template <class... Arrays>
std::string digest_of(const Arrays&... arrays) {
  return cache::Digest::of_parts({bytes_of(arrays)...}).hex().substr(0, 12);
}

/// One digest for each combination of masks, bias and penalties.
template <class DigestOf>
Words for_each_combination(DigestOf digest) {
  Words digests;
  for (const Combination& wanted : combinations())
    digests.push_back(digest(RequestBatch(wanted, 1000 + digests.size())));
  return digests;
}

ON_CPU_AND_GPU(golden_requests, "requests have the released tokens, logprobs and ranks") {
  CHECK(for_each_combination([&](const RequestBatch& batch) {
          const Served served = batch.served(route, 20);
          return digest_of(served.drawn.tokens, served.drawn.status, served.logprobs, served.ranks,
                           served.top_ids, served.top_logprobs);
        }) == Words{"9c3d7ec291a8", "490804ce5967", "03b82dc77553", "92e670cb34f2", "024dccd485d4",
                    "7b87da0d1f60", "44929ff1ae3c", "5abffce28d20", "7e65e540da0e",
                    "d837028b5340"});
}

ON_CPU_AND_GPU(golden_filter, "filter writes the released probabilities and logits") {
  CHECK(for_each_combination([&](const RequestBatch& batch) {
          const Filtered probs = batch.filtered(route, false);
          return digest_of(probs.rows.data, probs.status, batch.filtered(route, true).rows.data);
        }) == Words{"bcec11edeffb", "8e12192b2d3e", "10cb0d07edf8", "49deaf23e675", "c45ac6c63244",
                    "04835f1bf44a", "17cff9f75af2", "20c544c08b3f", "95938993d695",
                    "f25172e9f9c6"});
}

ON_CPU_AND_GPU(golden_verify, "verify gives the released tokens under each rule") {
  Words digests;
  std::vector<Speculation> released = speculations();
  released.resize(7);  // The rest use a rule or a size that the release lacks.
  for (const Speculation& wanted : released) {
    // The second seed promises normalized drafts, and loosens `target_only`.
    for (const std::uint64_t seed : {1001U, 1002U}) {
      Drafted drafted(wanted, seed);
      if (wanted.rule == SAMPLING_RT_RULE_TARGET_ONLY && seed % 2 == 0) {
        drafted.args.threshold_single = 0.2F;
        drafted.args.threshold_acc = 0.3F;
      }
      const Verified verified = drafted.verified(route);
      digests.push_back(
          digest_of(verified.tokens, verified.accepted, verified.path, verified.status));
    }
  }
  CHECK(digests == Words{"107e9a4a96f1", "a0f0ffeda332", "69156e210b3d", "e1e2887012be",
                         "f848e9172be8", "79b1a57622eb", "f3b546441cef", "c9ba344080c1",
                         "a81d423934e6", "57d24c634a66", "033ac90b47b2", "fbb0dc9c0b85",
                         "53951cfa735f", "ccfa2c9c338f"});
}

ON_CPU_AND_GPU(golden_topk, "topk selects the released indices and values") {
  Random random(1000);
  Words digests;
  for (const auto& [columns, k] : {std::pair{5000U, 64}, {40000U, 2048}}) {
    for (const Dtype dtype : kDtypes) {
      const Logits scores = varied_rows(kRowKinds, columns, dtype, random);
      const Windows windows = Windows::random(scores, 64, random);
      sampling_rt::Spec spec = topk_spec_of(scores, k);
      if (dtype == Dtype::f16) spec.sort = SAMPLING_RT_SORT_VALUE;
      if (dtype == Dtype::bf16) spec.ties = SAMPLING_RT_TIES_LAST;
      const Selected selected = select(route, scores, spec, windows.args());
      digests.push_back(digest_of(selected.indices, selected.values, selected.status));
    }
  }
  CHECK(digests == Words{"2465689c0155", "6a1f7d6b2026", "5b1ee7a82c52", "813ba833b3b5",
                         "965d77b70808", "6842821f1569"});
}

}  // namespace
}  // namespace srt::test
