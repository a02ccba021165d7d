// prewarm --model.
#include <fmt/format.h>

#include "tests/support/prewarm.hpp"

namespace srt::test {
namespace {

struct Layer {
  std::string name;
  int rows;
  std::string dtype = "BF16";
};

/// A folder with a config, and a file of weights for each layer.
struct Model : TemporaryFolder {
  explicit Model(const std::string& config, const std::vector<Layer>& layers = {}) {
    write_file(*this / "config.json", config);
    for (const Layer& layer : layers) {
      const Json tensor{{"dtype", layer.dtype}, {"shape", {layer.rows, 64}}};
      write_file(*this / (layer.name + ".safetensors"),
                 safetensors(Json{{layer.name + ".weight", tensor}}.dump(), ""));
    }
  }

  /// The one module, or the error.
  [[nodiscard]] std::string module(const Words& flags = {}) const {
    return asked_for(Words{"--model", path(), "--arch", "90"} + flags).at(0);
  }
};

TEST_CASE("a config gives its width and dtype, wherever it keeps its text model") {
  CHECK(Model(R"({"vocab_size": 49152, "torch_dtype": "bfloat16"})").module({"--k", "50"}) ==
        "bf16 49152 64 sm_90");
  for (const char* field : {"text_config", "llm_config", "thinker_config", "decoder"}) {
    CHECK(
        Model(fmt::format(R"({{"vocab_size": 5, "{}": {{"vocab_size": 99, "dtype": "float16"}}}})",
                          field))
            .module() == "f16 99 0 sm_90");
  }
  CHECK(
      Model(
          R"({"dtype": "float16", "thinker_config": {"text_config": {"vocab_size": 99, "dtype": null}},
                  "talker_config": {"vocab_size": 7}})")
          .module() == "f16 99 0 sm_90");
  CHECK(Model(R"({"padded_vocab_size": 65024, "dtype": "float16"})").module() ==
        "f16 65024 0 sm_90");
  CHECK(
      Model(
          R"({"a": "\" NaN", "b": [NaN, -Infinity, Infinity], "vocab_size": 7, "dtype": "float32"})")
          .module() == "f32 7 0 sm_90");
  CHECK_HAS(Model(R"({"text_config": {}})").module(), "it has no vocab_size");
  CHECK_HAS(Model(R"({"vocab_size": 0})").module(), "vocab_size is 0");
}

TEST_CASE("a config of 3 MB is read") {
  std::string labels;
  for (int i = 0; labels.size() < 3'000'000; ++i)
    labels += fmt::format(R"("{0}": "the label of class {0}",)", i);
  CHECK(Model(R"({"vocab_size": 9, "dtype": "float32", "id2label": {)" + labels + R"("": ""}})")
            .module() == "f32 9 0 sm_90");
}

TEST_CASE("the dtype is the outermost config's, or else the weights', or else f32 with a note") {
  CHECK(Model(R"({"dtype": "bfloat16", "text_config": {"vocab_size": 9, "dtype": "float32"}})")
            .module() == "bf16 9 0 sm_90");
  const std::string gpt2 = R"({"vocab_size": 50257})";
  CHECK(Model(gpt2, {{"a_norm", 1, "F32"}, {"wte", 50257, "F16"}}).module() == "f16 50257 0 sm_90");
  CHECK(Model(gpt2).module({"--dtype", "bf16"}) == "bf16 50257 0 sm_90");
  CHECK(Model(gpt2).module() == "f32 50257 0 sm_90");
  CHECK_HAS(cli({"prewarm", "--check", "--arch", "90", "--model", Model(gpt2).path()}).err,
            "names no dtype, so f32 is taken");
}

/// Each module's operation, dtype and vocab, and its rule or else its logprobs; or the error.
Words engine_modules(const Model& model, const Words& flags) {
  const tools::Finished run = cli(Words{"prewarm", "--check", "--json", "--arch", "90", "--model",
                                        model.path(), "--cache-dir", model / "cache", "--engine"} +
                                  flags);
  if (run.status != 1) return {run.err};
  Words modules;
  const Json report = Json::parse(run.out);
  for (const Json& module : report["modules"]) {
    const Json& spec = module["spec"];
    modules.push_back(fmt::format("{} {} {} {}", spec.value("op", ""), spec.value("dtype", ""),
                                  spec.value("vocab", 0),
                                  spec.value("rule", spec.value("logprobs", "-"))));
  }
  return modules;
}

TEST_CASE("an engine's modules are for the logits that it passes") {
  const Model padded(R"({"dtype": "float16", "vocab_size": 99})", {{"lm_head", 128}});
  CHECK(engine_modules(padded, {"transformers"}) ==
        Words{"sample f32 128 -", "filter f32 128 -", "sample f32 128 -", "filter f32 128 -"});
  CHECK(engine_modules(padded, {"sglang", "--rule", "block"}) ==
        Words{"sample f32 99 scaled", "score f32 99 processed", "verify f32 99 match",
              "verify f32 99 block"});
  CHECK(engine_modules(padded, {"vllm"}) ==
        Words{"sample f16 99 raw", "sample f32 99 raw", "score f16 99 raw"});

  const Model wide(R"({"dtype": "float32", "vocab_size": 99})");
  CHECK(engine_modules(wide, {"vllm", "--logprobs", "processed_logits", "--rule", "rejection"}) ==
        Words{"verify bf16 99 rejection", "verify f32 99 rejection", "filter f32 99 -"});
  CHECK(engine_modules(wide, {"vllm", "--dtype", "float32"}) ==
        Words{"sample f32 99 raw", "score f32 99 raw"});
}

TEST_CASE("a setting that an engine lacks is refused by name") {
  const Model model(R"({"dtype": "bfloat16", "vocab_size": 99})");
  CHECK_HAS(engine_modules(model, {"tgi"}).at(0), "vllm or sglang or transformers");
  CHECK_HAS(engine_modules(model, {"vllm", "--k", "5"}).at(0), "\"k\"");
  CHECK_HAS(engine_modules(model, {"vllm", "--logprobs", "raw"}).at(0), "raw_logprobs or");
  CHECK_HAS(engine_modules(model, {"vllm", "--draft-vocab", "50"}).at(0), "draft_vocab is set");
  CHECK_HAS(engine_modules(model, {"sglang", "--rule", "match"}).at(0), "target_only or");
  CHECK_HAS(engine_modules(model, {"transformers", "--rule", "match"}).at(0), "\"rule\"");
}

TEST_CASE("the width is that of the output layer") {
  const std::string pruned =
      R"({"dtype": "bf16", "vocab_size": 266752, "output_vocab_size": 131072})";
  CHECK(Model(pruned).module() == "bf16 131072 0 sm_90");
  CHECK(Model(pruned, {{"model.embed_tokens", 266752}}).module() == "bf16 131072 0 sm_90");
  const std::string cut =
      R"({"dtype": "bf16", "vocab_size": 201024, "unpadded_vocab_size": 200058})";
  CHECK(Model(cut).module() == "bf16 200058 0 sm_90");
  CHECK(Model(cut, {{"lm_head", 201024}}).module() == "bf16 200058 0 sm_90");

  const std::string plain = R"({"vocab_size": 50257})";
  CHECK(Model(plain, {{"model.embed_tokens", 60000}, {"lm_head", 50304}}).module() ==
        "bf16 50304 0 sm_90");
  CHECK(Model(plain, {{"talker.lm_head", 4096}, {"thinker.lm_head", 50257}}).module() ==
        "bf16 50257 0 sm_90");
  const Model without_weights(plain);
  write_file(without_weights / "model.safetensors", "version 1 of a pointer to a large file");
  CHECK(without_weights.module() == "f32 50257 0 sm_90");
}

TEST_CASE("a width that is in doubt is refused, until the weights or --vocab settle it") {
  for (const char* config : {R"({"vocab_size": 50277, "padded_vocab_size": 50280})",
                             R"({"vocab_size": 50277, "pad_vocab_size_multiple": 8})"}) {
    CHECK_HAS(Model(config).module(), "may be 50277 or 50280 wide; give --vocab");
    CHECK(Model(config).module({"--vocab", "9"}) == "f32 9 0 sm_90");
    CHECK(Model(config, {{"backbone.embeddings", 50280}}).module() == "bf16 50280 0 sm_90");
  }
  CHECK_HAS(Model("{}", {{"a.lm_head", 5}, {"b.lm_head", 6}}).module(), "may be 5 or 6 wide");
}

}  // namespace
}  // namespace srt::test
