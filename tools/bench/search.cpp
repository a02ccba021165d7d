// Random requests, to find those that are slow.
#include <fmt/format.h>

#include <array>
#include <random>

#include "spec/choices.hpp"
#include "tools/bench/work.hpp"

namespace srt::bench {
namespace {

/// Makes one request, and names it after all that it chose.
class Chooser {
 public:
  Chooser(std::uint64_t seed, std::int64_t index) : name_(fmt::format("search/{}", index)) {
    std::seed_seq sequence{seed, seed >> 32, static_cast<std::uint64_t>(index)};
    random_.seed(sequence);
  }

  Work work(const std::vector<std::int64_t>& vocabs, const std::vector<std::int64_t>& batches) {
    Work work{.bar = {{8, 80}, {3, 15}, true}, .every_feature = true};
    work.op = one_of({Op::sample, Op::sample, Op::sample, Op::filter, Op::verify});
    name_ += fmt::format(" {}", name_of(work.op));
    work.rows = one_of({Rows::model, Rows::model, Rows::flat, Rows::equal, Rows::sorted});
    name_ += fmt::format(" rows={}", name_of(work.rows));
    work.chain = named("chain", {"hf", "hf", "mlx"});
    work.parameters = {{named("T", {1.0F, 1.0F, 0.0F, 0.3F, 1.5F, 100.0F}),
                        named("k", {0, 0, 0, 20, 1000, 5000, 40000}),
                        named("p", {1.0F, 1.0F, 0.2F, 0.5F, 0.95F, 0.9999F}),
                        named("min-p", {0.0F, 0.0F, 0.0F, 0.05F, 1e-6F})}};
    if (work.op != Op::filter) work.draw_version = named("version", {1, 2});
    if (work.op == Op::sample && chance()) work.logprobs = named("logprobs", {0, 5, 32});
    work.extras = extras(work.op);
    work.vocabs = {vocabs[random_() % vocabs.size()]};
    work.batches = {
        std::max<std::int64_t>(batches[random_() % batches.size()] / work.rows_each(), 1)};
    work.name = name_;
    return work;
  }

 private:
  bool chance() { return random_() % 2 == 0; }

  template <class T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[random_() % values.size()];
  }

  /// The first value is the usual one, and goes without saying.
  template <class T>
  T named(const char* name, std::initializer_list<T> values) {
    const T value = one_of(values);
    if (value != *values.begin()) name_ += fmt::format(" {}={}", name, value);
    return value;
  }

  List list(const char* name, std::initializer_list<std::int32_t> lengths) {
    constexpr std::array kNames{"uniform", "favoured", "zipf", "distinct", "same"};
    const std::int32_t length = named(name, lengths);
    if (length == 0) return {};
    const std::size_t ids = random_() % kNames.size();
    name_ += fmt::format(":{}", kNames.at(ids));
    return {length, static_cast<Ids>(ids)};
  }

  Extras extras(Op op) {
    Extras extras;
    if (op != Op::verify && named("mask", {false, true})) extras.mask = Mask::half;
    extras.bias = list("bias", {0, 0, 0, 300, 5000, 50000});
    if (chance()) return extras;
    extras.prompt = list("prompt", {0, 2000, 100000, 1 << 20});
    extras.output = list("output", {0, 2000, 30000, 100000, 1 << 20});
    extras.dense = named("dense", {false, false, true});
    extras.repetition = named("repetition", {1.0F, 1.2F});
    extras.frequency = named("frequency", {0.0F, 0.3F, -0.3F});
    extras.presence = named("presence", {0.0F, 1.5F});
    return extras;
  }

  std::mt19937_64 random_;
  std::string name_;
};

}  // namespace

std::vector<Work> random_work(std::int64_t count, std::uint64_t seed,
                              const std::vector<std::int64_t>& vocabs,
                              const std::vector<std::int64_t>& batches) {
  std::vector<Work> work;
  work.reserve(static_cast<std::size_t>(count));
  for (std::int64_t index = 0; index < count; ++index)
    work.push_back(Chooser(seed, index).work(vocabs, batches));
  return work;
}

}  // namespace srt::bench
