// Finding models on Hugging Face, and the token for it.
#include <algorithm>

#include "base/fail.h"
#include "library/editions.h"
#include "server/app/expected.h"
#include "server/app/routes.h"
#include "server/app/store.h"
#include "text/characters.h"

namespace hone::app {
namespace {

constexpr size_t kMaxTypedBytes = 1024;

Json describe_edition(const HubEdition& edition, const ModelHost& host, const MemoryPlan& plan) {
  Json json{{"name", edition.name},   {"title", edition.title}, {"download_bytes", edition.bytes},
            {"usual", edition.usual}, {"file", edition.file},   {"problem", edition.problem}};
  if (edition.facts) json["fit"] = expected_of(*edition.facts, {}, general_options(host, *edition.facts), plan);
  return json;
}

// An address gives a repository's `editions`, and any other words give `repositories`.
Json find_on_hub(const RouteCall& call) {
  const std::string typed(trim(text_within(call.body["words"], kMaxTypedBytes)));
  const Hub hub;
  if (hub.offline()) fail("this server was started offline");
  const auto pulse = [&] {
    if (call.request.abandoned()) throw QueueFull("the page has stopped waiting");
  };
  try {
    if (const std::optional<HubName> name = typed.find('/') != std::string::npos ? hub_name_of(typed) : std::nullopt) {
      const std::vector<HubEdition> editions = editions_of(hub, *name, [&](const DownloadProgress&) { pulse(); });
      const MemoryPlan plan = call.host.memory_plan({});
      const auto describe = [&](const HubEdition& edition) { return describe_edition(edition, call.host, plan); };
      return {{"repository", name->repository}, {"editions", to_array(editions, describe)}};
    }
    if (contains(typed, "://"))
      throw InvalidRequest("", "that is not a link to a model on Hugging Face, or to one of its files");
    return {{"repositories", to_array(hub.search(typed, pulse), [](const HubRepository& one) {
               return Json{{"name", one.name}, {"downloads", one.downloads}, {"likes", one.likes}};
             })}};
  } catch (const RateLimited&) {
    throw;
  } catch (const NetworkError& cause) {
    fail("cannot reach {} ({}); check the network and any proxy", hub.endpoint(), cause.what());
  }
}

}  // namespace

void add_hub_routes(const Routes& routes) {
  routes.post("find", find_on_hub);
  routes.post("hub-token", [events = routes.events](const RouteCall& call) {
    const std::string token(trim(text_within(call.body["token"], kMaxTypedBytes)));
    if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; }))
      throw InvalidRequest("token", "a token has no spaces or accents; copy it again");
    save_hub_token(token);
    events->changed({"config"});
    return Json::object();
  });
}

}  // namespace hone::app
