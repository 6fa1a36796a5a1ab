#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/temporary_folder.h"

// Models that Hone keeps as Ollama would: those that a client creates or copies, and those from Ollama's registry. Each
// is a folder of its own, laid out as a whole store of Ollama's. Its large files are hard links where they can be, so
// a copy takes no space, and outlives its original.
namespace hone {

// [[HOST/]NAMESPACE/]MODEL[:TAG]. Each part is safe to put in a path or an address.
struct OllamaName {
  static constexpr std::string_view kRegistry = "registry.ollama.ai";

  std::string host{kRegistry};
  std::string owner = "library";
  std::string model;
  std::string tag = "latest";

  static std::optional<OllamaName> parse(std::string_view text);
  [[nodiscard]] bool in_registry() const { return host == kRegistry; }
};

std::filesystem::path created_models_folder();

// A model that is being put together. Nothing of it is seen until `commit`.
class NewModel {
 public:
  // Throws InvalidRequest for a name that Ollama would not take.
  explicit NewModel(std::string_view name);

  // Gives it a file. `name` is below its blobs.
  void link(const std::filesystem::path& file, const std::filesystem::path& name, bool may_vanish = true) const;
  // Adds a layer, whose blob it has been given.
  void add(std::string_view kind, const std::filesystem::path& name);
  void add_text(std::string_view kind, std::string_view text);
  void drop(std::string_view kind);
  [[nodiscard]] std::optional<std::string> text(std::string_view kind) const;

  // Throws unless Hone can run it. Replaces the model of that name, and returns the manifest's path.
  std::filesystem::path commit();

  nlohmann::json config = nlohmann::json::object();
  bool from_registry = false;

 private:
  OllamaName name_;
  TemporaryFolder folder_;
  std::vector<std::pair<std::string, std::string>> layers_;  // the kind, and the blob's name
};

bool came_from_registry(const std::filesystem::path& manifest);

// Returns the bytes that this frees.
size_t remove_created_model(const std::filesystem::path& manifest);

// Where a blob waits for its model. Throws InvalidRequest unless `digest` is "sha256:" and 64 digits.
std::filesystem::path blob_path(std::string_view digest);

// Gives each piece of a blob to a function, until that returns false. Returns whether it gave them all.
using BlobReader = std::function<bool(const std::function<bool(std::string_view)>&)>;
// Throws InvalidRequest unless the bytes have that digest.
void receive_blob(std::string_view digest, const BlobReader& read);

// What Ollama's /api/create is told: a model to start from, or else uploaded files, and the parts of a Modelfile.
struct Recipe {
  using Files = std::map<std::string, std::string>;  // digests, by name

  std::string from;
  Files files;
  Files adapters;
  std::map<std::string, std::string> texts;              // by the layer's kind; each replaces the original's
  nlohmann::json parameters = nlohmann::json::object();  // on top of the original's
  std::string renderer;
};

void create_model(std::string_view name, const Recipe& recipe);

}  // namespace hone
