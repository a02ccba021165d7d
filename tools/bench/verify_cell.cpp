#include <algorithm>
#include <numeric>

#include "tools/bench/cell.hpp"

namespace srt::bench {
namespace {

constexpr std::int64_t kNodes = kDrafts + 1;

/// The drafts' rows are laid out as the target's, so each request's last is not used.
sampling_rt::VerifyArgs drafts_at(const Cell& cell, const char* probs, const char* tokens) {
  sampling_rt::VerifyArgs args;
  args.nodes = kNodes;
  args.draft_tokens = {tokens, SAMPLING_RT_I32, kDrafts, kNodes};
  if (cell.work.rule == Rule::rejection) {
    args.draft_values = probs;
    args.draft_normalized = cell.work.sums_drafts ? 0 : 1;
    args.draft_request_stride = kNodes * cell.rows.logits.host().vocab;
  }
  return args;
}

/// The rows of a request, which may wrap around those that the host has.
std::vector<char> of_request(const DeviceRows& rows, std::int64_t request) {
  std::vector<char> bytes;
  for (std::int64_t row = request * kNodes; row < (request + 1) * kNodes; ++row)
    bytes.insert(bytes.end(), rows.on_host(row), rows.on_host(row) + rows.bytes_of(1));
  return bytes;
}

}  // namespace

Measured measure_verify(const Cell& cell) {
  const sampling_rt::Kernel kernel = cell.runtime.kernel(cell.spec());
  const DeviceRows& probs = cell.rows.drafts[0];
  const DeviceRows& drafts = cell.rows.drafts[1];
  const std::int64_t calls = calls_for(cell.rows.logits.bytes_of(cell.batch * kNodes));
  const std::int64_t requests = calls * cell.batch;
  const driver::DeviceMemory tokens(static_cast<std::size_t>(requests * kNodes) * sizeof(i32));
  const driver::DeviceMemory accepted(static_cast<std::size_t>(requests) * sizeof(i32));

  const double time = cell.timer.time(calls, [&](std::int64_t call) {
    const std::int64_t row = call * cell.batch * kNodes;
    sampling_rt::SampleArgs target = cell.on_device(row);
    target.tokens = tokens.get<i32>() + row;
    target.seed = kSeed;
    target.position = static_cast<std::uint64_t>(call * kNodes);
    sampling_rt::VerifyArgs args = drafts_at(cell, probs.on_device(row), drafts.on_device(row));
    args.accepted = accepted.get<i32>() + call * cell.batch;
    kernel.verify(target, args, cell.timer.stream().get());
  });

  const std::vector<i32> timed =
      tools::from_device(tokens, static_cast<std::size_t>(requests * kNodes));
  const sampling_rt::Kernel cpu = cell.runtime.kernel(cell.spec(), SAMPLING_RT_DEVICE_CPU);
  check_some(requests, [&](std::int64_t request) {
    const std::vector<char> logits = of_request(cell.rows.logits, request);
    std::vector<i32> expected(kNodes);
    sampling_rt::SampleArgs target = cell.on_host(0);
    target.logits = logits.data();
    target.tokens = expected.data();
    target.seed = sampling_rt_row_seed(kSeed, static_cast<std::uint64_t>(request % cell.batch));
    target.position = static_cast<std::uint64_t>(request / cell.batch * kNodes);
    cpu.verify(target, drafts_at(cell, of_request(probs, request).data(),
                                 of_request(drafts, request).data()));
    if (!std::equal(expected.begin(), expected.end(), timed.begin() + request * kNodes))
      throw cell.wrong(request);
  });
  const std::vector<i32> counts = tools::from_device(accepted, static_cast<std::size_t>(requests));
  std::optional<double> read;
  if (cell.work.sums_drafts)
    read = cell.timer.time_reading(
        cell.rows.logits.bytes_of(cell.batch * kNodes) + probs.bytes_of(cell.batch * kDrafts),
        calls);
  return {time, read,
          std::reduce(counts.begin(), counts.end(), 0.0) / static_cast<double>(requests)};
}

}  // namespace srt::bench
