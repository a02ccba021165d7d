// What each request brings beside its logits: a mask, a bias and a history.
#pragma once

#include "tools/bench/inputs.hpp"

namespace srt::bench {

/// The lists of a piece of work, on the device. Seeded.
class RequestLists {
 public:
  struct Input {
    const char* role;
    sampling_rt_dtype dtype;
    sampling_rt_lists sampling_rt_sample_args::* field;
    DeviceRows rows;  ///< Words of four bytes, whatever their dtype.
  };

  /// For `rows` requests on the device.
  RequestLists(const Extras& extras, const tools::Logits& logits, std::int64_t rows);

  [[nodiscard]] const std::vector<Input>& inputs() const { return inputs_; }

  /// Sets the fields of a call that starts at this request.
  void fill(sampling_rt::SampleArgs& args, std::int64_t request, bool on_device) const;

 private:
  /// An array of one value for every row, as a server passes it.
  struct Column {
    sampling_rt_array sampling_rt_sample_args::* field;
    sampling_rt_dtype dtype;
    DeviceRows rows;
  };

  std::vector<Input> inputs_;
  std::vector<Column> columns_;
  Extras extras_;
};

}  // namespace srt::bench
