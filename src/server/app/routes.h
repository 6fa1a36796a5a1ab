// The routes under /app/. They are for the interface in the same binary, and are no promise to other programs.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/app/events.h"
#include "server/json.h"
#include "server/server.h"

namespace hone::app {

// Adds routes that only the server's own pages may call. A route's name is its path after /app/.
struct Routes {
  using Handler = std::function<Json(const RouteCall&)>;

  // Part of the stream of events, and also a GET.
  void topic(const std::string& name, std::chrono::milliseconds interval, const Events::Reader& read) const;
  void get(const std::string& name, Handler answer) const;
  // What saves the user's work is taken `while_draining` too.
  void post(const std::string& name, Handler answer, bool while_draining = false) const;

  Server& server;
  std::shared_ptr<Events> events;
};

void add_library_routes(const Routes& routes);
void add_hub_routes(const Routes& routes);
void add_config_routes(const Routes& routes);
void add_place_routes(const Routes& routes);
void add_agent_routes(const Routes& routes);
void add_store_routes(const Routes& routes);
void add_chat_routes(const Routes& routes);

// Whether the request comes straight from the server's own machine, and so may see its folders.
bool is_local(const HttpRequest& request);

}  // namespace hone::app
