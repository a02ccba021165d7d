// A Sampler's bound keywords, with what its last call made of them. The GIL guards it.
#pragma once

#include <memory>
#include <sampling_rt/sampling_rt.hpp>

#include "arguments.hpp"

namespace srt::python {

/// Checking and converting twenty arrays takes longer than a launch. A call skips that if its
/// tensors are those of the last call and have not changed their layout. The arrays of a step, such
/// as the logits, need only be laid out as the last ones were.
class BoundSample {
 public:
  explicit BoundSample(nb::dict bound) : bound_(std::move(bound)) {}

  [[nodiscard]] const nb::dict& bound() const { return bound_; }

  /// No name of `keywords` is bound.
  void run(std::uintptr_t stream, const nb::dict& keywords);

 private:
  using SetAddress = void (*)(sampling_rt_sample_args&, const void*);

  /// What a keyword was. One that is not a tensor is a number or a text, which cannot change.
  struct Seen {
    nb::object name;
    nb::object value;  ///< Not held for the array of a step.
    SetAddress set_address = nullptr;
    bool is_tensor = false;
    void* data = nullptr;
    sampling_rt_dtype dtype = 0;
    std::int32_t device = 0;
    Extents shape;
    Extents strides;

    /// If so, `args` gets the address of a step's array.
    bool matches(nb::handle given, sampling_rt_sample_args& args) const;
  };

  struct Call {
    sampling_rt::Spec spec;
    sampling_rt::SampleArgs args;
    std::int32_t device;
    nb::object written;
    std::vector<Seen> own;
    std::vector<Seen> bound;
  };

  /// False if it has a value that a later call could not be compared with.
  static bool remember(const nb::dict& keywords, bool is_step, std::vector<Seen>& seen);
  static bool repeats(const Call& call, const nb::dict& keywords, sampling_rt_sample_args& args);

  void convert_and_run(std::uintptr_t stream, const nb::dict& keywords);

  nb::dict bound_;
  std::shared_ptr<const Call> last_;  ///< Shared, since torch may let another thread run.
};

}  // namespace srt::python
