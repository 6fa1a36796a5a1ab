#include "library/editions.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/temporary_folder.h"
#include "format/names.h"
#include "library/choice.h"
#include "library/download.h"
#include "library/preflight.h"

namespace hone {
namespace {

constexpr size_t kMostEditions = 200;
constexpr size_t kMostHeaders = 4;  // each is several megabytes, and most repositories hold one model

uint64_t bytes_of(std::span<const HubFile> files) {
  uint64_t bytes = 0;
  for (const HubFile& file : files) bytes += file.size;
  return bytes;
}

std::optional<Choice> choice_if_any(const HubName& name, std::span<const std::string> files) try {
  return choose_model(name, files);
} catch (const Error&) {
  return std::nullopt;
}

class Repository {
 public:
  Repository(const Hub& hub, const HubName& name, const OnProgress& progress)
      : hub_(hub),
        name_(name),
        progress_(progress),
        revision_(hub.list(name, [&] { progress({DownloadProgress::Stage::asking}); })),
        files_(revision_.names()),
        usual_(choice_if_any(name, files_)) {}

  [[nodiscard]] std::vector<HubEdition> editions() const {
    std::vector<GgufName> ggufs = gguf_models(files_);
    if (ggufs.empty()) return {safetensors()};
    ggufs.resize(std::min(ggufs.size(), kMostEditions));

    // A model's quantisations differ only in the ends of their names.
    std::map<std::string, std::vector<GgufName>> models;
    for (const GgufName& gguf : ggufs) {
      const std::string file = gguf.stem.substr(gguf.stem.rfind('/') + 1);
      models[lower_case(file.substr(0, file.size() - quant_of(file).size()))].push_back(gguf);
    }
    std::vector<HubEdition> all;
    for (size_t headers = 0; const auto& model : models) add_quantisations(model.second, headers++ < kMostHeaders, all);
    std::ranges::stable_sort(all, {}, &HubEdition::bytes);
    return all;
  }

 private:
  void add_quantisations(const std::vector<GgufName>& ggufs, bool with_facts, std::vector<HubEdition>& all) const {
    std::vector<std::string> shards;
    shards.reserve(ggufs.size());
    for (const GgufName& gguf : ggufs) shards.push_back(gguf.shard(0));
    const Choice sample = choice_if_any({}, shards).value_or(choice_of(ggufs[0], shards));
    const HubEdition known = with_facts ? examine(sample) : HubEdition();
    for (const GgufName& gguf : ggufs) {
      const Choice choice = choice_of(gguf, files_);
      HubEdition& edition = all.emplace_back(HubEdition{.name = name_of(gguf, choice),
                                                        .title = gguf.stem.substr(gguf.stem.rfind('/') + 1),
                                                        .bytes = listed_bytes(choice.weights),
                                                        .usual = usual_ && usual_->weights == choice.weights,
                                                        .file = choice.weights[0],
                                                        .problem = known.problem});
      if (known.facts) edition.facts = known.facts->scaled(double(edition.bytes) / double(known.bytes));
      edition.bytes += listed_bytes({&choice.projector, 1});
    }
  }

  [[nodiscard]] HubEdition safetensors() const {
    const Choice choice = choose_model(name_, files_);
    HubEdition edition = examine(choice);
    edition.name = address("");
    edition.title = revision_.repository;
    edition.usual = true;
    edition.bytes += listed_bytes(choice.companions);
    return edition;
  }

  // Gives the bytes of the weights, and the facts or the problem.
  [[nodiscard]] HubEdition examine(const Choice& choice) const {
    HubEdition edition{.bytes = listed_bytes(choice.weights)};
    try {
      const TemporaryFolder folder;
      const FileSource source = hub_.source(revision_);
      const bool indexed = choice.weights[0] == kSafetensorsIndex;
      std::vector<std::string> small = choice.companions;
      if (indexed) small.push_back(choice.weights[0]);
      for (const HubFile& file : revision_.named(small)) {
        make_folders((folder.path() / file.name).parent_path());
        download(source, file, folder.path() / file.name, progress_);
      }
      const std::vector<HubFile> shards =
          revision_.named(indexed ? listed_weights(folder.path(), choice) : choice.weights);
      edition.bytes = bytes_of(shards);
      edition.facts = facts_of(
          preflight(source, shards, choice.is_gguf() ? std::nullopt : std::optional(folder.path()), progress_));
    } catch (const Error& error) {
      edition.problem = error.what();
    }
    return edition;
  }

  [[nodiscard]] uint64_t listed_bytes(std::span<const std::string> names) const {
    uint64_t bytes = 0;
    for (const std::string& name : names) bytes += revision_.files.contains(name) ? revision_.files.at(name).size : 0;
    return bytes;
  }

  // org/repo:QUANT, where that means this one.
  [[nodiscard]] std::string name_of(const GgufName& gguf, const Choice& choice) const {
    const std::string quant = quant_of(gguf.stem);
    const std::optional<Choice> meant = choice_if_any({revision_.repository, quant}, files_);
    const bool plain = name_.revision == kMainBranch && meant && meant->weights == choice.weights;
    return plain ? fmt::format("{}:{}", revision_.repository, quant) : address("/" + choice.weights[0]);
  }

  [[nodiscard]] std::string address(const std::string& path) const {
    if (name_.revision == kMainBranch && path.empty()) return revision_.repository;
    const std::string revision = name_.revision == kMainBranch ? "" : "@" + encode_url(name_.revision);
    return fmt::format("hf://{}{}{}", revision_.repository, revision, path);
  }

  const Hub& hub_;
  const HubName& name_;
  const OnProgress& progress_;
  Revision revision_;
  std::vector<std::string> files_;
  std::optional<Choice> usual_;
};

}  // namespace

std::vector<HubEdition> editions_of(const Hub& hub, const HubName& name, const OnProgress& progress) {
  return Repository(hub, name, progress).editions();
}

}  // namespace hone
