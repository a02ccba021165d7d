#include "bound.hpp"

#include <algorithm>

#include "pin.hpp"
#include "requests.hpp"
#include "runtime.hpp"

namespace srt::python {
namespace {

template <auto kArray>
void set_data(sampling_rt_sample_args& args, const void* data) {
  (args.*kArray).data = data;
}

/// The keywords that an engine makes anew for each step.
constexpr auto kStepArrays =
    std::to_array<std::pair<std::string_view, void (*)(sampling_rt_sample_args&, const void*)>>({
        {"logits", [](sampling_rt_sample_args& args, const void* data) { args.logits = data; }},
        {"slots", set_data<&sampling_rt_sample_args::slots>},
        {"position", set_data<&sampling_rt_sample_args::positions>},
        {"row_indices", set_data<&sampling_rt_sample_args::row_indices>},
        {"bitmask", set_data<&sampling_rt_sample_args::bitmask>},
        {"bitmask_indices", set_data<&sampling_rt_sample_args::bitmask_indices>},
    });

bool is_constant(nb::handle value) {
  PyObject* object = value.ptr();
  return value.is_none() || PyLong_Check(object) || PyFloat_Check(object) ||
         PyUnicode_Check(object);
}

}  // namespace

bool BoundSample::Seen::matches(nb::handle given, sampling_rt_sample_args& args) const {
  if (set_address == nullptr && !given.is(value)) return false;
  if (!is_tensor) return true;
  if (set_address != nullptr && !is_plain_tensor(given)) return false;
  const std::optional<View> view = borrow(given);
  if (!view || view->dtype != dtype || view->device != device || view->shape.size() != shape.size())
    return false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (view->shape[axis] != shape[axis] || view->strides[axis] != strides[axis]) return false;
  }
  if (set_address == nullptr) return view->data == data;
  set_address(args, view->data);
  return true;
}

bool BoundSample::remember(const nb::dict& keywords, bool is_step, std::vector<Seen>& seen) {
  for (const auto& [name, value] : keywords) {
    Seen& one = seen.emplace_back();
    one.name = nb::borrow(name);
    one.value = nb::borrow(value);
    if (is_constant(value)) continue;
    const std::optional<View> view = is_plain_tensor(value) ? borrow(value) : std::nullopt;
    if (!view) return false;
    one.is_tensor = true;
    one.data = view->data;
    one.dtype = view->dtype;
    one.device = view->device;
    one.shape.assign(view->shape.begin(), view->shape.end());
    one.strides.assign(view->strides, view->strides + view->shape.size());
    for (const auto& [step_name, set_address] : kStepArrays) {
      if (!is_step || step_name != nb::borrow<nb::str>(name).c_str()) continue;
      one.set_address = set_address;
      one.value.reset();
    }
  }
  return true;
}

bool BoundSample::repeats(const Call& call, const nb::dict& keywords,
                          sampling_rt_sample_args& args) {
  if (keywords.size() != call.own.size()) return false;
  auto seen = call.own.begin();
  for (const auto& [name, value] : keywords) {
    if (!name.is(seen->name) || !seen->matches(value, args)) return false;
    ++seen;
  }
  return std::ranges::all_of(call.bound,
                             [&](const Seen& one) { return one.matches(one.value, args); });
}

void BoundSample::run(std::uintptr_t stream, const nb::dict& keywords) {
  const std::shared_ptr<const Call> last = last_;
  const SleepsIfEnded sleeps;
  if (last == nullptr) return convert_and_run(stream, keywords);
  sampling_rt::SampleArgs args = last->args;
  if (!repeats(*last, keywords, args)) return convert_and_run(stream, keywords);
  mark_written(last->written);
  launch(last->spec, last->device, stream, &sampling_rt::Kernel::sample, args);
}

void BoundSample::convert_and_run(std::uintptr_t stream, const nb::dict& keywords) {
  const nb::object all = bound_ | keywords;
  Arguments given(all);
  SampleRequest request(given, true);
  widen_to_pinned(given, request.spec);
  given.refuse_unread();
  Call call{request.spec, request.args, given.device(), given.written(), {}, {}};
  const bool can_repeat = remember(keywords, true, call.own) && remember(bound_, false, call.bound);
  last_ = can_repeat ? std::make_shared<const Call>(std::move(call)) : nullptr;
  python::run(request.spec, given, stream, &sampling_rt::Kernel::sample, request.args);
}

}  // namespace srt::python
