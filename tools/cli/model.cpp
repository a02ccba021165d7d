#include "tools/cli/model.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/text.hpp"
#include "tools/cli/text_file.hpp"
#include "tools/common/tensor.hpp"

namespace srt::cli {
namespace {

using Config = nlohmann::json;
using Names = std::initializer_list<const char*>;
using Widths = std::set<std::uint64_t>;

constexpr std::size_t kLargestConfig = std::size_t{16} << 20;

constexpr Names kTextModelFields{"thinker_config", "text_config", "llm_config", "language_config",
                                 "decoder"};
constexpr Names kVocabFields{"vocab_size", "padded_vocab_size", "decoder_vocab_size",
                             "tgt_vocab_size"};
constexpr Names kOutputVocabFields{"output_vocab_size", "draft_vocab_size"};
constexpr Names kOutputLayers{"lm_head", "embed_out", "output_layer", "unembed"};
constexpr Names kEmbeddings{"embed_tokens", "wte", "word_embeddings", "shared", "embeddings"};

/// Python's json writes Infinity and NaN, and the configs of Mamba-like models have them.
std::string with_null_for_non_finite(std::string_view text) {
  std::string strict;
  bool in_string = false;
  while (!text.empty()) {
    const auto words = {"-Infinity", "Infinity", "NaN"};
    const auto* word =
        std::ranges::find_if(words, [&](const char* one) { return text.starts_with(one); });
    const bool replace = !in_string && word != words.end();
    const std::string_view piece = replace ? *word : text.substr(0, text[0] == '\\' ? 2 : 1);
    if (piece == "\"") in_string = !in_string;
    strict += replace ? "null" : piece;
    text.remove_prefix(piece.size());
  }
  return strict;
}

const Config* find_setting(const Config& config, const char* name) {
  const auto found = config.find(name);
  return found == config.end() || found->is_null() ? nullptr : &*found;
}

/// The config, and then the configs inside it, down to that of its text model.
std::vector<const Config*> levels_of(const Config& config) {
  std::vector<const Config*> levels{&config};
  while (true) {
    const auto* inner = std::ranges::find_if(kTextModelFields, [&](const char* name) {
      const Config* value = find_setting(*levels.back(), name);
      return value != nullptr && value->is_object();
    });
    if (inner == kTextModelFields.end()) return levels;
    levels.push_back(find_setting(*levels.back(), *inner));
  }
}

/// The values of those fields, in the innermost config that has any of them.
Widths stated_widths(const Config& config, Names names) {
  Widths widths;
  for (const Config* level : levels_of(config)) {
    Widths own;
    for (const char* name : names) {
      if (const Config* value = find_setting(*level, name))
        own.insert(static_cast<std::uint64_t>(count_from_json(name, *value)));
    }
    if (!own.empty()) widths = own;
  }
  return widths;
}

/// The tensors of a folder's .safetensors files.
class Weights {
 public:
  Weights() = default;

  explicit Weights(const std::filesystem::path& folder) {
    std::set<std::filesystem::path> paths;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.path().extension() == ".safetensors") paths.insert(entry.path());
    }
    for (const std::filesystem::path& path : paths) {
      try {
        std::ranges::move(tools::list_safetensors(path), std::back_inserter(tensors_));
      } catch (const Error& error) {  // As a Git LFS pointer gives.
        fmt::print(stderr, "note: a file of weights is left out: {}\n", printable(error.what()));
      }
    }
  }

  /// The rows of the layers of these names. Quantized weights that were flattened do not count.
  [[nodiscard]] Widths rows_of(Names layers) const {
    Widths widths;
    for (const tools::ListedTensor& tensor : tensors_) {
      if (is_among(tensor, layers) && tensor.shape.size() == 2 && tensor.shape[1] > 1)
        widths.insert(tensor.shape[0]);
    }
    return widths;
  }

  /// That of the output layer, or else of the embeddings, or else of any weight.
  [[nodiscard]] std::optional<std::string> dtype() const {
    for (const Names layers : {kOutputLayers, kEmbeddings, Names{}}) {
      for (const tools::ListedTensor& tensor : tensors_) {
        const bool is_real =
            tensor.dtype == "BF16" || tensor.dtype == "F16" || tensor.dtype == "F32";
        if (is_real && (std::empty(layers) || is_among(tensor, layers))) return tensor.dtype;
      }
    }
    return std::nullopt;
  }

 private:
  static bool is_among(const tools::ListedTensor& tensor, Names layers) {
    return std::ranges::any_of(layers, [&](const char* layer) {
      return ("." + tensor.name).ends_with(fmt::format(".{}.weight", layer));
    });
  }

  std::vector<tools::ListedTensor> tensors_;
};

std::uint64_t vocab_of(const Config& config, const Weights& weights) {
  // Such a model cuts the padding off its logits, whatever its weights have.
  if (const Widths cut = stated_widths(config, {"unpadded_vocab_size"}); !cut.empty())
    return *cut.begin();

  const Widths of_output = stated_widths(config, kOutputVocabFields);
  Widths stated = of_output.empty() ? stated_widths(config, kVocabFields) : of_output;
  for (const std::uint64_t multiple : stated_widths(config, {"pad_vocab_size_multiple"})) {
    if (!stated.empty()) stated.insert(divide_up(*stated.begin(), multiple) * multiple);
  }
  Widths widths = weights.rows_of(kOutputLayers);
  if (widths.empty() && of_output.empty()) widths = weights.rows_of(kEmbeddings);  // They are tied.
  if (widths.empty()) widths = stated;
  if (widths.empty()) fail(Fault::invalid_argument, "it has no vocab_size; give --vocab");

  Widths agreed;  // A model may have several output layers, as for text and speech.
  std::ranges::set_intersection(widths, stated, std::inserter(agreed, agreed.end()));
  if (agreed.size() == 1) return *agreed.begin();
  if (widths.size() > 1) {
    fail(Fault::invalid_argument, "the logits may be {} wide; give --vocab",
         fmt::join(widths, " or "));
  }
  fmt::print(stderr, "note: the vocab is {}, as in the weights, and not as in the config\n",
             *widths.begin());
  return *widths.begin();
}

/// transformers loads every part of a model in the outermost dtype.
Json dtype_of(const Config& config, const Weights& weights) {
  for (const Config* level : levels_of(config)) {
    for (const char* name : {"dtype", "torch_dtype"}) {
      if (const Config* value = find_setting(*level, name)) return *value;
    }
  }
  if (const std::optional<std::string> dtype = weights.dtype()) return *dtype;
  fmt::print(stderr, "note: the model names no dtype, so f32 is taken; give --dtype for another\n");
  return "f32";
}

}  // namespace

void fill_from_model(const std::string& path, Json& spec, Source source) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  const std::string config_path = is_folder ? path + "/config.json" : path;
  within(in_quotes(config_path), [&] {
    const Config config =
        parse_large_json(with_null_for_non_finite(read_text(config_path, kLargestConfig)));
    const Weights weights = is_folder ? Weights(path) : Weights();
    if (!spec.contains("vocab"))
      spec["vocab"] = vocab_of(config, source == Source::weights ? weights : Weights());
    if (!spec.contains("dtype")) spec["dtype"] = dtype_of(config, weights);
  });
}

}  // namespace srt::cli
