#include "shards.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "common/error.hpp"
#include "pin.hpp"
#include "requests.hpp"
#include "runtime.hpp"

namespace srt::python {
namespace {

/// The buffers of the collectives come as addresses, since the package itself allocates them.
class ShardedCall {
 public:
  /// `keywords` are those of the operation, with this rank's shard as the logits.
  ShardedCall(const std::string& operation, std::uintptr_t stream, nb::dict keywords,
              std::vector<std::int64_t> widths, std::int32_t rank)
      : keywords_(std::move(keywords)),
        given_(keywords_),
        widths_(std::move(widths)),
        stream_(reinterpret_cast<sampling_rt_stream>(stream)) {
    const std::int64_t columns = std::reduce(widths_.begin(), widths_.end());
    if (operation == "score") {
      const ScoreRequest request(given_, columns);
      scoring_ = request.scored;
      adopt(request);
    } else {
      adopt(SampleRequest(given_, true, columns));
    }
    shards_.ranks = static_cast<std::int32_t>(widths_.size());
    shards_.rank = rank;
    shards_.widths = widths_.data();
    shards_.top_k_bound = given_.integer("top_k_bound").value_or(0);
    if (given_.has("top_k_bound") && shards_.top_k_bound < 1)
      reject("top_k_bound", shards_.top_k_bound, "1 or more, or None");
    shards_.route = given_.choice("route", {"any", "rows", "candidates"});
    given_.refuse_unread();
    mark_written(given_.written());
    plan_ = kernel(CallContext(given_.device(), stream_)).plan_shards(args_, shards_, scoring());
  }

  [[nodiscard]] const sampling_rt::ShardPlan& plan() const { return plan_; }

  /// `received` is for the route by rows. A gradient has every column of this rank's rows.
  void begin(std::uintptr_t message, std::uintptr_t received, std::uintptr_t gradient) {
    shards_.message = reinterpret_cast<void*>(message);
    if (plan_.route == SAMPLING_RT_ROUTE_ROWS) {
      args_.logits = reinterpret_cast<const void*>(received);
      args_.row_stride = SAMPLING_RT_DENSE;
    }
    if (scoring_) {
      scoring_->gradient = reinterpret_cast<void*>(gradient);
      scoring_->gradient_row_stride = std::reduce(widths_.begin(), widths_.end());
    }
    step(&sampling_rt::Kernel::begin_shards);
  }

  void finish(std::uintptr_t messages) {
    shards_.messages = reinterpret_cast<const void*>(messages);
    step(&sampling_rt::Kernel::finish_shards);
  }

 private:
  void adopt(const Request& request) {
    args_ = request.args;
    spec_ = request.spec;
    spec_.sharded = 1;
    widen_to_pinned(given_, spec_);
  }

  [[nodiscard]] const sampling_rt::ScoreArgs* scoring() const {
    return scoring_ ? &*scoring_ : nullptr;
  }

  [[nodiscard]] sampling_rt::Kernel kernel(const CallContext& context) const {
    return kernel_for(spec_, context, [&](sampling_rt::Kernel on_cpu) {
      sampling_rt::SampleArgs without_rows = args_;
      without_rows.batch = without_rows.blocks_per_row = 0;
      on_cpu.finish_shards(without_rows, shards_, nullptr, scoring());
    });
  }

  template <class Step>
  void step(Step member) const {
    const CallContext context(given_.device(), stream_);
    const sampling_rt::Kernel found = kernel(context);
    const nb::gil_scoped_release released;
    (found.*member)(args_, shards_, stream_, scoring());
  }

  nb::dict keywords_;
  Arguments given_;
  std::vector<std::int64_t> widths_;
  sampling_rt_stream stream_;
  sampling_rt::Spec spec_;
  sampling_rt::SampleArgs args_;
  std::optional<sampling_rt::ScoreArgs> scoring_;
  sampling_rt::ShardArgs shards_;
  sampling_rt::ShardPlan plan_;
};

}  // namespace

void define_sharded_call(nb::module_& module) {
  nb::class_<ShardedCall>(module, "ShardedCall")
      .def(nb::init<const std::string&, std::uintptr_t, nb::dict, std::vector<std::int64_t>,
                    std::int32_t>())
      .def_prop_ro(
          "by_rows",
          [](const ShardedCall& call) { return call.plan().route == SAMPLING_RT_ROUTE_ROWS; })
      .def_prop_ro("share", [](const ShardedCall& call) { return call.plan().share; })
      .def_prop_ro("message_bytes",
                   [](const ShardedCall& call) { return call.plan().message_bytes; })
      .def("begin", &ShardedCall::begin)
      .def("finish", &ShardedCall::finish);
}

}  // namespace srt::python
