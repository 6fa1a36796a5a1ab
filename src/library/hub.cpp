#include "library/hub.h"

#include <algorithm>
#include <charconv>
#include <sstream>
#include <thread>

#include "base/fail.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/log.h"
#include "base/rewrite.h"
#include "base/variables.h"
#include "format/json_file.h"
#include "format/names.h"
#include "text/characters.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr int kMaxPages = 100;  // of a thousand files each
constexpr size_t kMostFound = 30;
constexpr uint64_t kMaxFileBytes = uint64_t{1} << 44;

// For one request. The hub counts requests in windows of five minutes.
constexpr std::chrono::seconds kLongestWait = std::chrono::minutes(11);
constexpr int kMostWaits = 9;

fs::path path_variable(const char* name, const fs::path& otherwise) {
  const auto value = variable(name);
  return value ? fs::absolute(expand_home(*value)) : otherwise;
}

fs::path own_token_path() { return data_folder() / "hub-token"; }

std::string first_word(const std::string& text) {
  std::string word;
  std::istringstream(text) >> word;
  return word;
}

[[noreturn]] void not_a_hub(std::string_view url) {
  fail("{} does not answer as Hugging Face does; check HF_ENDPOINT and any proxy", url);
}

int stall_seconds() {
  const std::string text = variable("HF_HUB_DOWNLOAD_TIMEOUT").value_or("");
  int seconds = HttpGet{}.stall_seconds;
  std::from_chars(text.data(), text.data() + text.size(), seconds);
  return std::clamp(seconds, 1, 3600);
}

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

void add_files(const json& page, Revision& revision) {
  for (const json& entry : page.get_ref<const json::array_t&>()) {
    if (entry.at("type") != "file") continue;
    const bool large = entry.contains("lfs") && entry["lfs"].is_object();
    HubFile file{.name = entry.at("path"), .size = entry.at("size"), .hash = (large ? entry["lfs"] : entry).at("oid")};
    if (!is_hash(file.hash, large ? 64 : 40)) file.hash.clear();
    if (stays_inside(file.name) && file.size <= kMaxFileBytes) revision.files.emplace(file.name, file);
  }
}

}  // namespace

std::vector<std::string> Revision::names() const {
  std::vector<std::string> all;
  all.reserve(files.size());
  for (const auto& entry : files) all.push_back(entry.first);
  return all;
}

std::vector<HubFile> Revision::named(std::span<const std::string> names) const {
  std::vector<HubFile> all;
  for (const std::string& name : names) {
    if (!files.contains(name)) fail("{} lacks {}; choose another model", repository, name);
    all.push_back(files.at(name));
  }
  return all;
}

void save_hub_token(const std::string& token) {
  if (token.empty()) {
    fs::remove(own_token_path());
  } else {
    save_private_file(own_token_path(), token + "\n");
  }
}

Hub::Hub()
    : endpoint_(variable("HF_ENDPOINT").value_or("https://huggingface.co")),
      home_(path_variable("HF_HOME", user_cache_folder() / "huggingface")),
      cache_(path_variable("HF_HUB_CACHE", path_variable("HUGGINGFACE_HUB_CACHE", home_ / "hub"))) {
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  if (endpoint_.find("://") == std::string::npos) endpoint_.insert(0, "https://");
  const std::string offline = lower_case(variable("HF_HUB_OFFLINE").value_or(""));
  offline_ = offline == "1" || offline == "on" || offline == "yes" || offline == "true";
}

HubToken Hub::token() const {
  using Source = HubToken::Source;
  if (const auto text = variable("HF_TOKEN")) return {Source::variable, first_word(*text)};
  for (const auto& [source, path] :
       {std::pair(Source::hone, own_token_path()), {Source::login, path_variable("HF_TOKEN_PATH", home_ / "token")}}) {
    if (std::error_code ignored; fs::exists(path, ignored)) return {source, first_word(read_file(path))};
  }
  return {};
}

void Hub::pause(std::chrono::seconds wait, const std::function<void()>& pulse) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + wait;
  if (paused_until_.exchange(end) <= end - wait) {
    logger().warn("{} is limiting requests; waiting {} s", endpoint_, wait.count());
  }
  while (Clock::now() < end) {
    if (pulse) pulse();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

// Where the server names no time, the wait doubles.
HttpReply Hub::get_within_rate_limit(const HttpGet& request) const {
  std::chrono::seconds left = kLongestWait;
  for (int waits = 0;; ++waits) {
    try {
      return http_get(request);
    } catch (const RateLimited& limit) {
      const std::chrono::seconds wait = limit.wait.value_or(std::chrono::seconds(1 << waits));
      if (wait > left || waits == kMostWaits) {
        throw RateLimited(
            fmt::format("{} is limiting requests ({}); try again in {} s{}", endpoint_, limit.what(), wait.count(),
                        request.token.empty() ? ", or set HF_TOKEN for a higher limit" : ""),
            wait);
      }
      pause(wait, request.pulse);
      left -= wait;
    }
  }
}

HttpReply Hub::get(const std::string& repository, HttpGet request) const {
  request.token = token().text;
  request.stall_seconds = stall_seconds();
  HttpReply reply = get_within_rate_limit(request);
  if (repository.empty() && !reply.succeeded())
    fail("{} will not search (HTTP status {}); name a repository instead", endpoint_, reply.status);
  // A stranger is told the same of a private repository as of a missing one.
  if (reply.status == 401 || reply.status == 403 || reply.status == 404) {
    fail(
        "{} is not a path here, and {} will not serve it (HTTP status {}); check the name, and if the model is "
        "private or gated, {}",
        repository, endpoint_, reply.status,
        request.token.empty() ? "set HF_TOKEN" : "that your token is valid and has access");
  }
  if (!reply.succeeded())
    fail("{} answered HTTP status {} for {}; try again later", endpoint_, reply.status, repository);
  return reply;
}

std::pair<json, std::string> Hub::get_json(const std::string& subject, const std::string& url,
                                           const std::function<void()>& pulse) const {
  std::string body;
  const auto append = [&](uint64_t /*offset*/, std::string_view bytes) {
    if (body.append(bytes).size() > kMaxJsonBytes) not_a_hub(endpoint_);
  };
  std::string next_page = get(subject, {.url = url, .receive = append, .pulse = pulse}).next_page;
  if (!json::accept(body)) not_a_hub(endpoint_);
  return {parse_json(body, url), std::move(next_page)};
}

std::vector<HubRepository> Hub::search(std::string_view words, const std::function<void()>& pulse) const try {
  const std::string url = fmt::format("{}/api/models?search={}&filter=gguf&sort=downloads&limit={}", endpoint_,
                                      encode_url(words), kMostFound);
  std::vector<HubRepository> found;
  for (const json page = get_json("", url, pulse).first; const json& entry : page.get_ref<const json::array_t&>()) {
    HubRepository one{entry.at("id"), entry.value("downloads", uint64_t{0}), entry.value("likes", uint64_t{0})};
    if (found.size() < kMostFound && HubName::parse(one.name)) found.push_back(std::move(one));
  }
  return found;
} catch (const json::exception&) {
  not_a_hub(endpoint_);
}

Revision Hub::list(const HubName& name, const std::function<void()>& pulse) const {
  const std::string& repository = name.repository;
  const std::string subject =
      name.revision == kMainBranch ? repository : fmt::format("{}@{}", repository, name.revision);
  const std::string api = fmt::format("{}/api/models/{}", endpoint_, repository);

  Revision revision{.repository = repository};
  try {
    const json info = get_json(subject, api + "/revision/" + encode_url(name.revision), pulse).first;
    revision.commit = info.at("sha");
    if (!is_hash(revision.commit, 40)) not_a_hub(api);
    const std::string own_spelling = info.value("id", repository);
    if (lower_case(own_spelling) == lower_case(repository)) revision.repository = own_spelling;

    // Later pages are asked of the same endpoint, whichever host the link names: mirrors pass the hub's links on.
    const std::string tree = fmt::format("{}/tree/{}", api, revision.commit);
    std::string next_page = "?recursive=true";
    for (int page = 0; !next_page.empty(); ++page) {
      const size_t query = next_page.find('?');
      if (query == std::string::npos || page == kMaxPages) not_a_hub(api);
      json entries;
      std::tie(entries, next_page) = get_json(subject, tree + next_page.substr(query), pulse);
      add_files(entries, revision);
    }
  } catch (const json::exception&) {
    not_a_hub(api);
  }
  return revision;
}

void Hub::fetch(const Revision& revision, const HubFile& file, HttpGet request) const {
  const std::string path = replaced(encode_url(file.name), "%2F", "/");
  request.url = fmt::format("{}/{}/resolve/{}/{}", endpoint_, revision.repository, revision.commit, path);
  std::ignore = get(revision.repository, std::move(request));
}

}  // namespace hone
