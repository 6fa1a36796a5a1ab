#pragma once

#include <optional>
#include <string>

#include "cli/arguments.h"
#include "connect/agent.h"
#include "server/server.h"

namespace hone {

// --host, --port, --api-key and --ollama: where a server listens, or where one is to be found.
struct ServerArguments {
  ServerOptions options;
  bool port_chosen = false;

  void declare(Arguments& arguments);
  [[nodiscard]] std::string url() const { return "http://" + authority(reachable(options.host), options.port); }
  // Unless a port was chosen, turns to Ollama's if Hone listens only there.
  void find_server();

  // The body of the server's answer, once its model has loaded. Nothing if no server listens there; throws if it
  // refuses.
  [[nodiscard]] std::optional<std::string> try_call(const std::string& method, const std::string& path,
                                                    const std::string& body = "") const;
  // The same, but that too is an error.
  [[nodiscard]] std::string call(const std::string& method, const std::string& path,
                                 const std::string& body = "") const;

  // The running server's models, its default first. Throws unless it is Hone.
  [[nodiscard]] std::vector<Endpoint> models() const;
  // The one that would answer to this name. Throws if none would.
  [[nodiscard]] Endpoint endpoint(const std::string& model = "") const;
};

// The required AGENT of launch, connect and disconnect.
void declare_agent(Arguments& arguments, const Agent*& target);

}  // namespace hone
