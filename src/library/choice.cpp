#include "library/choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "format/model_files.h"
#include "format/names.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// Near 4.5 bits a weight, a model loses little and decodes fast. Failing that, the smallest of the larger.
constexpr std::string_view kPreferredQuants[] = {"q4_k_m", "q4_k_xl", "q4_k",   "q4_k_s", "iq4_xs", "iq4_nl",
                                                 "q4_0",   "mxfp4",   "q5_k_m", "q5_k_s", "q6_k",   "q8_0",
                                                 "bf16",   "f16",     "fp16",   "f32"};

// The last says that the weights are rotated, which loading must know to refuse them.
constexpr std::string_view kOptionalCompanions[] = {
    "generation_config.json",    "tokenizer_config.json", "special_tokens_map.json",  "chat_template.jinja",
    "chat_template.json",        "processor_config.json", "preprocessor_config.json", "modules.json",
    "sentence_bert_config.json", "hadamard_packing.json"};

constexpr std::string_view kSeparators = "-./";

// As whole words: F16 is not in BF16, nor Q4_K in Q4_K_M.
bool mentions(const GgufName& model, std::string_view quant) {
  const std::string name = "/" + lower_case(model.stem) + "/";
  for (size_t at = name.find(quant, 1); at < name.size() - quant.size(); at = name.find(quant, at + 1)) {
    const bool starts = kSeparators.find(name[at - 1]) != std::string_view::npos || name[at - 1] == '_';
    if (starts && kSeparators.find(name[at + quant.size()]) != std::string_view::npos) return true;
  }
  return false;
}

std::set<std::string> words(const GgufName& model) {
  std::set<std::string> all;
  const std::string name = lower_case(model.stem) + "/";
  for (size_t begin = 0, end = 0; begin < name.size(); begin = end + 1) {
    end = name.find_first_of(kSeparators, begin);
    all.insert(name.substr(begin, end - begin));
  }
  return all;
}

// Of X-Q4_K_M and X-UD-Q4_K_M the plainer is meant. Of X-7B-Q4_K_M and X-14B-Q4_K_M neither is.
std::optional<GgufName> find_quant(const HubName& name, std::vector<GgufName> models, std::string_view quant) {
  std::erase_if(models, [&](const GgufName& model) { return !mentions(model, quant); });
  if (models.empty()) return std::nullopt;
  const GgufName plainest = std::ranges::min(models, {}, [](const GgufName& model) { return model.stem.size(); });
  std::set<std::string> stems;
  bool ambiguous = false;
  for (const GgufName& model : models) {
    stems.insert(model.stem);
    ambiguous |= !std::ranges::includes(words(model), words(plainest));
  }
  if (ambiguous)
    fail("{} has several such models; put one of these after the colon: {}", name.repository, fmt::join(stems, ", "));
  return plainest;
}

GgufName choose_gguf(const HubName& name, const std::vector<GgufName>& models) {
  if (name.quant.empty()) {
    if (models.size() == 1) return models[0];
    for (const std::string_view quant : kPreferredQuants) {
      if (auto found = find_quant(name, models, quant)) return *found;
    }
  } else if (auto found = find_quant(name, models, lower_case(GgufName::parse(name.quant).stem))) {
    return *found;
  }
  std::set<std::string> quants;
  for (const GgufName& model : models) quants.insert(model.stem.substr(model.stem.find_last_of(kSeparators) + 1));
  fail("{} has no {}; put one of these after a colon: {}", name.repository,
       name.quant.empty() ? "usual quantisation" : name.quant, fmt::join(quants, ", "));
}

bool has_extension(std::string_view file, std::string_view extension) { return lower_case(file).ends_with(extension); }

// The GGUF models that an address leaves to choose from: a file's own, a folder's, or all. One that names a part of the
// safetensors model leaves none.
std::vector<GgufName> ggufs_at(const HubName& name, std::span<const std::string> files) {
  const std::string& path = name.path;
  if (path.empty()) return gguf_models(files);
  std::vector<std::string> named;
  std::ranges::copy_if(files, std::back_inserter(named),
                       [&](const std::string& file) { return file == path || file.starts_with(path + "/"); });
  if (named.empty()) fail("{} has no {}; check the address", name.repository, path);

  const bool at_top = named[0].find('/') == std::string::npos;
  if (at_top && !has_extension(path, ".gguf")) {
    const bool safetensors = has_extension(path, ".safetensors") || has_extension(path, ".json");
    return safetensors && !safetensors_weights(files).empty() ? std::vector<GgufName>() : gguf_models(files);
  }
  std::vector<GgufName> models = gguf_models(named);
  if (models.empty()) {
    fail("{} in {} is no model that Hone can load by itself; name a model's GGUF file, or just the repository", path,
         name.repository);
  }
  return models;
}

bool is_companion(std::string_view file) {
  // sentence-transformers numbers its modules' folders.
  const bool in_module = file.find('_') == 1 && std::isdigit(static_cast<unsigned char>(file[0])) != 0 &&
                         (file.ends_with("/config.json") || file.ends_with("/model.safetensors"));
  return in_module || std::ranges::count(kOptionalCompanions, file) > 0 ||
         (file.starts_with("additional_chat_templates/") && file.ends_with(".jinja"));
}

}  // namespace

Choice choice_of(const GgufName& model, std::span<const std::string> files) {
  Choice choice;
  for (int shard = 0; shard < model.shards; ++shard) choice.weights.push_back(model.shard(shard));
  // Loading looks beside the model, and above a set of shards.
  const fs::path folder = fs::path(model.stem).parent_path();
  for (const std::string& name : projectors_for(model.stem, files)) {
    const fs::path own = fs::path(name).parent_path();
    if (choice.projector.empty() && (own == folder || (model.numbered && own == folder.parent_path())))
      choice.projector = name;
  }
  return choice;
}

Choice choose_model(const HubName& name, std::span<const std::string> files) {
  if (const std::vector<GgufName> models = ggufs_at(name, files); !models.empty())
    return choice_of(choose_gguf(name, models), files);
  Choice choice;

  choice.weights = safetensors_weights(files);
  if (choice.weights.empty()) fail("{} has no GGUF or safetensors model; choose another", name.repository);
  if (!name.quant.empty()) {
    fail("{} has no GGUF files; leave out \":{}\", or name a repository of GGUF files", name.repository, name.quant);
  }
  choice.companions = {"config.json", "tokenizer.json"};
  std::ranges::copy_if(files, std::back_inserter(choice.companions), is_companion);
  return choice;
}

std::string quant_of(std::string_view stem) {
  size_t start = stem.find_last_of(kSeparators) + 1;
  if (lower_case(stem.substr(0, start)).ends_with("-ud-")) start -= 3;
  return std::string(stem.substr(start));
}

std::vector<std::string> files_under(const fs::path& folder) {
  std::vector<std::string> files;
  std::error_code error;
  std::error_code ignored;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
  for (; !error && entry != end(entry); entry.increment(error)) {
    if (entry->is_regular_file(ignored)) files.push_back(entry->path().lexically_relative(folder).generic_string());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> listed_weights(const fs::path& folder, const Choice& choice) {
  if (choice.weights[0] != kSafetensorsIndex) return {};
  return indexed_shards(folder / kSafetensorsIndex);
}

std::optional<std::vector<std::string>> whole_model(const fs::path& folder, const Choice& choice,
                                                    std::span<const std::string> files) {
  std::vector<std::string> needed;
  for (const auto& more : {choice.companions, choice.weights, listed_weights(folder, choice)}) {
    needed.insert(needed.end(), more.begin(), more.end());
  }
  const auto is_here = [&](const std::string& file) { return std::ranges::binary_search(files, file); };
  if (is_here(choice.projector)) needed.insert(needed.begin(), choice.projector);
  return std::ranges::all_of(needed, is_here) ? std::optional(needed) : std::nullopt;
}

}  // namespace hone
