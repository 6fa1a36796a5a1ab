#include "library/resolve.h"

#include <algorithm>

#include "base/fail.h"
#include "base/folders.h"
#include "base/log.h"
#include "format/names.h"
#include "library/catalogue.h"
#include "library/created_models.h"
#include "library/hub_cache.h"
#include "library/local_models.h"
#include "library/preflight.h"
#include "library/registry.h"
#include "library/unfinished.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> find_in_snapshot(const HubName& name, const fs::path& snapshot) try {
  const std::vector<std::string> files = files_under(snapshot);
  const Choice choice = choose_model(name, files);
  if (!whole_model(snapshot, choice, files)) return std::nullopt;
  return choice.path_in(snapshot);
} catch (const std::runtime_error&) {
  return std::nullopt;  // a snapshot holds only part of its repository, so the hub has the last word
}

std::optional<fs::path> find_cached(const Hub& hub, const HubName& name) {
  for (const fs::path& snapshot : HubCache(hub, name.repository).snapshots(name.revision)) {
    if (auto found = find_in_snapshot(name, snapshot)) return found;
  }
  return std::nullopt;
}

// Adds the figures of all these files together to what `progress` is told.
OnProgress with_totals(const HubCache& cache, const Revision& revision, std::span<const std::string> names,
                       const OnProgress& progress) {
  std::map<std::string_view, uint64_t> here;
  uint64_t done = 0;
  uint64_t total = 0;
  for (const std::string& name : names) {
    const HubFile& file = revision.files.at(name);
    done += here[file.name] = cache.bytes_here(revision, file);
    total += file.size;
  }
  return [=, &progress](DownloadProgress now) mutable {
    if (now.stage == DownloadProgress::Stage::downloading) done += now.done - std::exchange(here[now.file], now.done);
    now.all_done = done;
    now.all_total = total;
    progress(now);
  };
}

// The weights come last, so a snapshot that has them has the rest. `text` is the name as it was given.
fs::path fetch(const Hub& hub, const HubName& name, std::string_view text, HubCache::Trust trust,
               const OnProgress& progress) {
  const Revision revision = hub.list(name, [&] { progress({DownloadProgress::Stage::asking}); });
  const Choice choice = choose_model(name, revision.names());
  const HubCache cache(hub, revision.repository);
  const fs::path snapshot = cache.snapshot(revision.commit);
  const DownloadRecord record(text, revision, choice.weights[0]);

  const bool indexed = choice.weights[0] == kSafetensorsIndex;
  std::vector<std::string> all = choice.companions;
  if (indexed) all.push_back(choice.weights[0]);
  record.add(all);
  cache.add(revision, all, trust, progress);

  const std::vector<std::string> shards = indexed ? listed_weights(snapshot, choice) : choice.weights;
  std::vector<std::string> large = shards;
  if (!choice.projector.empty()) large.insert(large.begin(), choice.projector);
  if (cache.require_space(revision, large) > 0)
    preflight(hub.source(revision), revision.named(shards), choice.is_gguf() ? std::nullopt : std::optional(snapshot),
              progress);
  record.add(large);
  all.insert(all.end(), large.begin(), large.end());
  cache.add(revision, large, trust, with_totals(cache, revision, all, progress));
  cache.set_ref(name.revision, revision);
  record.finish();
  return choice.path_in(snapshot);
}

[[noreturn]] void refuse_name(std::string_view name) {
  fail(
      "there is no file or folder {}; name a GGUF file, a safetensors folder, org/repo[:quant], a model of Ollama's, "
      "or one of 'hone models'",
      name);
}

// The model that an address stands for, if some program has it.
std::optional<LocalModel> find_by_address(const HubName& name) {
  if (name.revision != kMainBranch) return std::nullopt;
  if (name.path.empty()) return find_local_model(name.repository + (name.quant.empty() ? "" : ":") + name.quant);
  for (LocalModel& model : all_local_models()) {
    const auto is_named = [&](const fs::path& file) { return file.generic_string().ends_with("/" + name.path); };
    const bool same = lower_case(model.repository) == lower_case(name.repository);
    if (same && std::ranges::any_of(model.files, is_named)) return std::move(model);
  }
  return std::nullopt;
}

Pulled pull_or_keep(std::string_view name, const std::optional<LocalModel>& local, const OnProgress& progress) try {
  if (std::optional<fs::path> pulled = pull_from_registry(name, progress)) return {*pulled};
  if (local) return {local->path, "Ollama's registry does not offer it"};
  refuse_name(name);
} catch (const NetworkError& cause) {
  if (local) return {local->path, cause.what()};
  fail("there is no file or model {} here, and Ollama's registry is out of reach ({})", name, cause.what());
}

Pulled resolve_name(std::string_view text, bool refresh, const OnProgress& progress) {
  std::optional<LocalModel> local = find_local_model(text);
  const std::optional<HubName> name = hub_name_of(local && find_in_catalogue(text) ? local->name : text);
  if (!local && name && !find_in_catalogue(text)) local = find_by_address(*name);
  const Hub hub;
  const std::optional<fs::path> cached = name ? find_cached(hub, *name) : std::nullopt;
  const bool own = local && local->source == LocalModel::Source::created;
  if (own && !(refresh && came_from_registry(local->path))) return {local->path};
  if (own || (!local && !name && may_be_in_registry(text))) return pull_or_keep(text, local, progress);
  if (local && !cached) return {local->path, fmt::format("it belongs to {}", title_of(local->source))};
  if (!name) refuse_name(text);
  if (cached && !refresh) return {*cached};
  if (cached && hub.offline()) return {*cached, "HF_HUB_OFFLINE is set"};
  if (hub.offline()) fail("{} is not in {}; unset HF_HUB_OFFLINE to download it", text, hub.cache().string());
  try {
    return {fetch(hub, *name, text, refresh ? HubCache::Trust::hash : HubCache::Trust::size, progress)};
  } catch (const RateLimited& cause) {
    if (cached) return {*cached, cause.what()};
    throw;
  } catch (const NetworkError& cause) {
    if (cached) return {*cached, cause.what()};
    fail("cannot reach {} to download {} ({}); check the network and any proxy", hub.endpoint(), text, cause.what());
  }
}

Pulled resolve(std::string_view text, bool refresh, const OnProgress& progress) {
  const fs::path path = expand_home(text);
  std::error_code error;
  if (fs::exists(path, error)) return {path};
  if (error && !hub_name_of(text) && !find_local_model(text)) fail("cannot open {}: {}", text, error.message());
  const std::optional<HubName> name = HubName::parse(text);
  if (name && lower_case(name->repository).ends_with(".gguf") && fs::exists(path.parent_path())) {
    fail("there is no file or folder {}; check the name", text);
  }
  return resolve_name(text, refresh, progress);
}

}  // namespace

std::optional<HubName> hub_name_of(std::string_view name) {
  const std::string mirror = Hub().endpoint() + "/";
  if (name.starts_with(mirror)) return HubName::parse(std::string("hf.co/").append(name.substr(mirror.size())));
  return HubName::parse(catalogue_hub_name(name).value_or(std::string(name)));
}

fs::path download_model(std::string_view name, const OnProgress& progress) {
  return resolve_name(name, false, progress).path;
}

Pulled pull_as_ollama(std::string_view name, const OnProgress& progress) {
  const std::optional<OllamaName> parts = OllamaName::parse(name);
  if (parts && parts->in_registry() && name.find('/') != std::string_view::npos && !find_local_model(name)) {
    try {
      if (std::optional<fs::path> pulled = pull_from_registry(name, progress)) return {*pulled};
    } catch (const NetworkError& cause) {
      logger().info("Ollama's registry is out of reach: {}", cause.what());
    }
  }
  return resolve_name(name, true, progress);
}

fs::path resolve_model(std::string_view name, const OnProgress& progress) {
  return resolve(name, false, progress).path;
}

Pulled pull_model(std::string_view name, const OnProgress& progress) { return resolve(name, true, progress); }

}  // namespace hone
