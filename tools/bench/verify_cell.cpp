#include <algorithm>
#include <numeric>

#include "tools/bench/cell.hpp"

namespace srt::bench {
namespace {

/// The drafts' rows are laid out as the target's, so each request's last is not used.
sampling_rt::VerifyArgs drafts_at(const Cell& cell, const char* probs, const char* tokens,
                                  const i32* parents) {
  const std::int64_t nodes = cell.work.rows_each();
  sampling_rt::VerifyArgs args;
  args.nodes = nodes;
  const auto width = static_cast<std::int32_t>(cell.work.tree ? nodes : nodes - 1);
  args.draft_tokens = {tokens, SAMPLING_RT_I32, width, nodes};
  if (cell.work.tree) args.parents = {parents, SAMPLING_RT_I32, width, 0};
  if (cell.work.rule == Rule::rejection) {
    args.draft_values = probs;
    args.draft_normalized = cell.work.sums_drafts ? 0 : 1;
    args.draft_request_stride = nodes * cell.rows.logits.host().vocab;
  }
  return args;
}

/// The rows of a request, which may wrap around those that the host has.
std::vector<char> of_request(const DeviceRows& rows, std::int64_t request, std::int64_t nodes) {
  std::vector<char> bytes;
  for (std::int64_t row = request * nodes; row < (request + 1) * nodes; ++row)
    bytes.insert(bytes.end(), rows.on_host(row), rows.on_host(row) + rows.bytes_of(1));
  return bytes;
}

}  // namespace

Measured measure_verify(const Cell& cell) {
  const sampling_rt::Kernel kernel = cell.runtime.kernel(cell.spec());
  const DeviceRows& probs = cell.rows.drafts[0];
  const DeviceRows& drafts = cell.rows.drafts[1];
  const std::int64_t nodes = cell.work.rows_each();
  std::vector<i32> parents;
  for (std::int64_t node = 0; node < nodes; ++node)
    parents.push_back(static_cast<i32>(parent_in_tree(node)));
  const driver::DeviceMemory device_parents = tools::on_device(parents);
  const std::int64_t calls = cell.calls();
  const std::int64_t requests = calls * cell.batch;
  const driver::DeviceMemory tokens(static_cast<std::size_t>(requests * nodes) * sizeof(i32));
  const driver::DeviceMemory accepted(static_cast<std::size_t>(requests) * sizeof(i32));

  const double time = cell.timer.time(calls, [&](std::int64_t call) {
    const std::int64_t row = call * cell.batch * nodes;
    sampling_rt::SampleArgs target = cell.on_device(call * cell.batch);
    target.tokens = tokens.get<i32>() + row;
    target.seed = kSeed;
    target.position = static_cast<std::uint64_t>(call * nodes);
    sampling_rt::VerifyArgs args =
        drafts_at(cell, probs.on_device(row), drafts.on_device(row), device_parents.get<i32>());
    args.accepted = accepted.get<i32>() + call * cell.batch;
    kernel.verify(target, args, cell.timer.stream().get());
  });

  const std::vector<i32> timed =
      tools::from_device(tokens, static_cast<std::size_t>(requests * nodes));
  const sampling_rt::Kernel cpu = cell.runtime.kernel(cell.spec(), SAMPLING_RT_DEVICE_CPU);
  check_some(requests, [&](std::int64_t request) {
    const std::vector<char> logits = of_request(cell.rows.logits, request, nodes);
    std::vector<i32> expected(static_cast<std::size_t>(nodes));
    sampling_rt::SampleArgs target = cell.on_host(request);
    target.logits = logits.data();
    target.tokens = expected.data();
    target.seed = sampling_rt_row_seed(kSeed, static_cast<std::uint64_t>(request % cell.batch));
    target.position = static_cast<std::uint64_t>(request / cell.batch * nodes);
    cpu.verify(target, drafts_at(cell, of_request(probs, request, nodes).data(),
                                 of_request(drafts, request, nodes).data(), parents.data()));
    if (!std::equal(expected.begin(), expected.end(), timed.begin() + request * nodes))
      throw cell.wrong(request);
  });
  const std::vector<i32> counts = tools::from_device(accepted, static_cast<std::size_t>(requests));
  return {time, cell.read(cell.work.sums_drafts ? probs.bytes_of(cell.batch * (nodes - 1)) : 0),
          std::reduce(counts.begin(), counts.end(), 0.0) / static_cast<double>(requests)};
}

}  // namespace srt::bench
