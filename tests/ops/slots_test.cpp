// Parameters and lists that are kept by slot.
#include <any>
#include <list>

#include "tests/support/agreement.hpp"
#include "tests/support/drafted.hpp"
#include "tests/support/request_batch.hpp"

namespace srt::test {
namespace {

/// Moves the state of a batch's rows to scattered slots, among twice as many that hold others'.
class Slots {
 public:
  explicit Slots(std::size_t rows) : count_(3 * rows) {
    for (std::size_t row = 0; row < rows; ++row)
      slots_.push_back(static_cast<std::int64_t>(3 * (rows - 1 - row) + 1));
  }

  template <class Element>
  const Element* scattered(const Element* rows, std::size_t width = 1) {
    auto& slots = held_.emplace_back().emplace<std::vector<Element>>();
    for (std::size_t slot = 0; slot < count_; ++slot) {
      const std::size_t row =
          (slots_.size() - 1 - slot / 3 + (slot % 3 == 1 ? 0 : 1)) % slots_.size();
      slots.insert(slots.end(), rows + row * width, rows + (row + 1) * width);
    }
    return slots.data();
  }

  SampleArgs moved(SampleArgs args) {
    const auto move = [&](const void*& data, sampling_rt_dtype dtype, std::size_t width) {
      const bool wide = dtype == SAMPLING_RT_I64 || dtype == SAMPLING_RT_F64;
      if (data != nullptr) data = scattered(static_cast<const char*>(data), width * (wide ? 8 : 4));
    };
    for (sampling_rt_array* array :
         {&args.temperatures, &args.top_ks, &args.top_ps, &args.min_ps, &args.seeds,
          &args.repetition_penalties, &args.frequency_penalties, &args.presence_penalties,
          &args.output_lengths})
      move(array->data, array->dtype, 1);
    for (sampling_rt_lists* lists :
         {&args.bias_ids, &args.bias_values, &args.prompt_tokens, &args.output_tokens})
      move(lists->data, lists->dtype, static_cast<std::size_t>(lists->width));
    args.slots = per_row(slots_.data());
    args.slot_count = static_cast<std::int64_t>(count_);
    return args;
  }

 private:
  std::size_t count_;
  std::vector<std::int64_t> slots_;
  std::list<std::any> held_;
};

ON_EVERY_ROUTE(by_slot, "a request in a slot gets what it gets in a row") {
  Combination wanted = combinations()[0];
  wanted.rows = route.trials(300, 20);
  RequestBatch batch(wanted, 8);
  Ids lengths;
  for (std::size_t row = 0; row < wanted.rows; ++row)
    lengths.push_back(static_cast<int>(batch.random.below(wanted.history + 1)));
  batch.args.output_lengths = per_row(lengths.data());
  const Served served = batch.served(kCpu, 3);
  const std::vector<char> filtered = batch.filtered(kCpu, false).rows.data;
  Slots slots(wanted.rows);
  batch.args = slots.moved(batch.args);
  CHECK((batch.served(route, 3) == served));
  CHECK((batch.filtered(route, false).rows.data == filtered));
}

ON_EVERY_ROUTE(drafts_by_slot, "a request in a slot verifies as it does in a row") {
  Speculation wanted = speculations()[2];
  wanted.requests = route.trials(30, 6);
  Drafted drafted(wanted, 4);
  std::vector<float> temperatures;
  for (std::size_t request = 0; request < wanted.requests; ++request)
    temperatures.push_back(request % 2 == 0 ? 0.6F : 3);
  drafted.args.draft_temperatures = per_row(temperatures.data());
  const Verified expected = drafted.verified(kCpu);
  Slots slots(wanted.requests);
  drafted.target = slots.moved(drafted.target);
  drafted.args.draft_temperatures = per_row(slots.scattered(temperatures.data()));
  drafted.args.draft_values =
      slots.scattered(drafted.logits.data.data(), drafted.logits.data.size() / wanted.requests);
  CHECK((drafted.verified(route) == expected));
}

TEST_CASE("the audit reads a request from its slot") {
  Combination wanted = combinations()[0];
  wanted.rows = 40;
  const RequestBatch batch(wanted, 9);
  Slots slots(wanted.rows);
  SampleArgs args = slots.moved(batch.args);
  args.seeds = {};
  args.draws = 20;
  const sampling_rt::AuditReport report = audit_of_draws(kCpu, batch.logits, batch.spec, args);
  CHECK(report.passed == 1);
  CHECK(report.per_row_parameters == SAMPLING_RT_CHECK_PASSED);
}

ON_EVERY_ROUTE(bad_slots, "a slot out of range is flagged, and reads no other slot's state") {
  const Logits logits = rising_rows(5, 9001, 4);
  const sampling_rt::Spec spec = RequestBatch(combinations()[0], 0).with_logprobs;
  const std::vector<std::int64_t> slots{1, 0, 2, -1, (1LL << 32) + 1};
  const Ids favoured{0, 1};
  const std::vector<float> biases{50, 50};
  const Ids mask(282, 0b0111);
  SampleArgs args = args_of({.temperature = 1e-3F});
  args.bias_ids = sampling_rt::lists(favoured.data(), 1);
  args.bias_values = sampling_rt::lists(biases.data(), 1);
  args.bitmask = sampling_rt::lists(mask.data(), 282, 0);
  args.slots = per_row(slots.data());
  CHECK_REFUSES(sample(route, logits, spec, args), "slot_count is 0");
  args.slot_count = 2;
  constexpr std::uint32_t kBad = SAMPLING_RT_ROW_BAD_PARAMETER;
  CHECK(sample(route, logits, spec, args) == Drawn{{1, 0, 2, 2, 2}, {0, 0, kBad, kBad, kBad}});
  args.slots = {};
  CHECK_REFUSES(sample(route, logits, spec, args), "slot_count is set");
}

ON_CPU_AND_GPU(bad_plain_slots, "a slot out of range is flagged by a kernel with no features") {
  const Logits logits = Logits::of(std::vector<float>{0, 1, 0, 1}, 2, Dtype::f32);
  const Ids slots{0, 1};
  SampleArgs args = args_of({.temperature = 0});
  args.slots = per_row(slots.data());
  args.slot_count = 1;
  CHECK(sample(route, logits, args) == Drawn{{1, 1}, {0, SAMPLING_RT_ROW_BAD_PARAMETER}});
}

}  // namespace
}  // namespace srt::test
