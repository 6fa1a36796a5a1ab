#include "library/hub.h"

#include <algorithm>
#include <charconv>
#include <sstream>
#include <thread>

#include "base/fail.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/log.h"
#include "base/variables.h"
#include "format/json_file.h"
#include "format/names.h"
#include "text/characters.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr int kMaxPages = 100;  // of a thousand files each
constexpr uint64_t kMaxFileBytes = uint64_t{1} << 44;

// For one request. The hub counts requests in windows of five minutes.
constexpr std::chrono::seconds kLongestWait = std::chrono::minutes(11);
constexpr int kMostWaits = 9;

fs::path path_variable(const char* name, const fs::path& otherwise) {
  const auto value = variable(name);
  return value ? fs::absolute(expand_home(*value)) : otherwise;
}

// HF_TOKEN, or the one that `hf auth login` saved.
std::string find_token(const fs::path& home) {
  const fs::path saved = path_variable("HF_TOKEN_PATH", home / "token");
  std::optional<std::string> text = variable("HF_TOKEN");
  if (std::error_code error; !text && fs::exists(saved, error)) text = read_file(saved);
  std::string token;
  std::istringstream(text.value_or("")) >> token;
  return token;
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

Hub::Hub()
    : endpoint_(variable("HF_ENDPOINT").value_or("https://huggingface.co")),
      home_(path_variable("HF_HOME", user_cache_folder() / "huggingface")),
      cache_(path_variable("HF_HUB_CACHE", path_variable("HUGGINGFACE_HUB_CACHE", home_ / "hub"))) {
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  if (endpoint_.find("://") == std::string::npos) endpoint_.insert(0, "https://");
  const std::string offline = lower_case(variable("HF_HUB_OFFLINE").value_or(""));
  offline_ = offline == "1" || offline == "on" || offline == "yes" || offline == "true";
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
  request.token = find_token(home_);
  request.stall_seconds = stall_seconds();
  HttpReply reply = get_within_rate_limit(request);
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

Revision Hub::list(const HubName& name, const std::function<void()>& pulse) const {
  const std::string& repository = name.repository;
  const std::string subject =
      name.revision == kMainBranch ? repository : fmt::format("{}@{}", repository, name.revision);
  const std::string api = fmt::format("{}/api/models/{}", endpoint_, repository);
  const auto not_a_hub = [&] { fail("{} does not answer as Hugging Face does; check HF_ENDPOINT and any proxy", api); };
  std::string next_page;
  const auto get_json = [&](const std::string& url) {
    std::string body;
    const auto append = [&](uint64_t /*offset*/, std::string_view bytes) {
      if (body.append(bytes).size() > kMaxJsonBytes) not_a_hub();
    };
    next_page = get(subject, {.url = url, .receive = append, .pulse = pulse}).next_page;
    if (!json::accept(body)) not_a_hub();
    return parse_json(body, url);
  };

  Revision revision{.repository = repository};
  try {
    const json info = get_json(api + "/revision/" + encode_url(name.revision));
    revision.commit = info.at("sha");
    if (!is_hash(revision.commit, 40)) not_a_hub();
    const std::string own_spelling = info.value("id", repository);
    if (lower_case(own_spelling) == lower_case(repository)) revision.repository = own_spelling;

    // Later pages are asked of the same endpoint, whichever host the link names: mirrors pass the hub's links on.
    const std::string tree = fmt::format("{}/tree/{}", api, revision.commit);
    next_page = "?recursive=true";
    for (int page = 0; !next_page.empty(); ++page) {
      const size_t query = next_page.find('?');
      if (query == std::string::npos || page == kMaxPages) not_a_hub();
      add_files(get_json(tree + next_page.substr(query)), revision);
    }
  } catch (const json::exception&) {
    not_a_hub();
  }
  return revision;
}

void Hub::fetch(const Revision& revision, const HubFile& file, HttpGet request) const {
  const std::string path = replaced(encode_url(file.name), "%2F", "/");
  request.url = fmt::format("{}/{}/resolve/{}/{}", endpoint_, revision.repository, revision.commit, path);
  std::ignore = get(revision.repository, std::move(request));
}

}  // namespace hone
