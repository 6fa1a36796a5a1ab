#include <algorithm>

#include "base/signals.h"
#include "connect/connection.h"
#include "server/app/routes.h"

namespace hone::app {
namespace {

constexpr size_t kMostPrefixes = 48;

const Agent& named_agent(const RouteCall& call) {
  const Field name = call.body["name"];
  const auto found = std::ranges::find(agents(), name.text(), &Agent::name);
  if (found == agents().end()) name.refuse("is not an agent that Hone knows");
  return **found;
}

// One for each model that writes text, the default first.
std::vector<Endpoint> endpoints(Server& server, const std::string& host) {
  std::vector<Endpoint> all;
  for (const OfferedModel& model : server.models().available()) {
    if (model.abilities.task != Abilities::Task::generation) continue;
    all.push_back({"http://" + authority(host, server.port()), server.options().access.api_key, model.name,
                   model.context, model.abilities.vision});
  }
  return all;
}

Json list_agents(Server& server) {
  std::vector<Endpoint> ours;
  if (std::ranges::any_of(agents(), [](const Agent* agent) { return is_connected(*agent); })) {
    ours = endpoints(server, reachable(server.options().host));
    if (is_loopback(reachable(server.options().host)))
      std::ranges::move(endpoints(server, "localhost"), std::back_inserter(ours));
  }
  return to_array(agents(), [&](const Agent* agent) {
    const auto used = std::ranges::find_if(
        ours, [&](const Endpoint& endpoint) { return is_connected(*agent) && points_to(*agent, endpoint); });
    return Json{{"name", agent->name},
                {"title", agent->title},
                {"install", agent->install},
                {"installed", find_program(agent->name).has_value()},
                {"connected", is_connected(*agent)},
                {"model", used != ours.end() ? Json(used->model) : Json()}};
  });
}

Json describe(const std::vector<std::filesystem::path>& files) {
  return {{"files", to_array(files, [](const std::filesystem::path& file) { return file.string(); })}};
}

Json connect_agent(const RouteCall& call) {
  const Agent& agent = named_agent(call);
  const std::vector<Endpoint> all = endpoints(call.server, reachable(call.server.options().host));
  if (all.empty()) throw InvalidRequest("", "there is no model yet; download one first");
  agent.check(all.front());
  return describe(connect(agent, all.front()));
}

Json disconnect_agent(const RouteCall& call) { return describe(disconnect(named_agent(call))); }

// Prompts' words are shown only where every client is on this machine.
Json describe(const Engine& engine, bool with_words) {
  return to_array(engine.prefixes(kMostPrefixes), [&](const Prefix& prefix) {
    return Json{{"parent", prefix.parent ? Json(*prefix.parent) : Json()},
                {"start", prefix.start},
                {"end", prefix.end},
                {"memory_bytes", prefix.memory_bytes},
                {"disk_bytes", prefix.disk_bytes},
                {"opening", with_words ? engine.detokenize(prefix.opening) : ""},
                {"sessions", prefix.sessions}};
  });
}

Json list_trees(Server& server) {
  Json trees = Json::array();
  server.models().visit([&](const std::string& name, const Engine& engine) {
    trees.push_back({{"model", name}, {"prefixes", describe(engine, is_loopback(server.options().host))}});
  });
  return trees;
}

}  // namespace

void add_agent_routes(const Routes& routes) {
  using namespace std::chrono_literals;
  routes.topic("agents", 3s, [&server = routes.server] { return list_agents(server); });
  routes.topic("trees", 1500ms, [&server = routes.server] { return list_trees(server); });
  for (const auto& [name, change] : {std::pair("connect", &connect_agent), {"disconnect", &disconnect_agent}}) {
    routes.post(name, [change, events = routes.events](const RouteCall& call) {
      Json files = change(call);
      events->changed({"agents"});
      return files;
    });
  }
}

}  // namespace hone::app
