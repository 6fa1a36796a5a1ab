#include <algorithm>

#include "base/signals.h"
#include "connect/connection.h"
#include "server/app/routes.h"

namespace hone::app {
namespace {

constexpr size_t kMostPrefixes = 48;

const Agent& named_agent(const Field& name) {
  const auto found = std::ranges::find(agents(), name.text(), &Agent::name);
  if (found == agents().end()) name.refuse("is not an agent that Hone knows");
  return **found;
}

Json list_agents(const RouteCall& /*call*/) {
  return to_array(agents(), [](const Agent* agent) {
    return Json{{"name", agent->name},
                {"title", agent->title},
                {"install", agent->install},
                {"installed", find_program(agent->name).has_value()},
                {"connected", is_connected(*agent)}};
  });
}

Json describe(const std::vector<std::filesystem::path>& files) {
  return {{"files", to_array(files, [](const std::filesystem::path& file) { return file.string(); })}};
}

Endpoint endpoint(Server& server) {
  const std::vector<OfferedModel> models = server.models().available();
  if (models.empty() || models.front().abilities.task != Abilities::Task::generation)
    throw InvalidRequest("", "there is no model yet; download one first");
  const ServerOptions& options = server.options();
  return {"http://" + authority(reachable(options.host), server.port()), options.access.api_key, models.front().name,
          models.front().context, models.front().abilities.vision};
}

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

Json list_trees(const RouteCall& call) {
  Json trees = Json::array();
  call.host.visit([&](const std::string& name, const Engine& engine) {
    trees.push_back({{"model", name}, {"prefixes", describe(engine, is_loopback(call.server.options().host))}});
  });
  return trees;
}

}  // namespace

void add_agent_routes(Server& server) {
  add_route(server, "GET", "/app/agents", list_agents);
  add_route(server, "GET", "/app/trees", list_trees);
  add_route(server, "POST", "/app/connect", [](const RouteCall& call) {
    const Field name = call.body["name"];
    const Agent& agent = named_agent(name);
    const Endpoint address = endpoint(call.server);
    agent.check(address);
    return describe(connect(agent, address));
  });
  add_route(server, "POST", "/app/disconnect",
            [](const RouteCall& call) { return describe(disconnect(named_agent(call.body["name"]))); });
}

}  // namespace hone::app
