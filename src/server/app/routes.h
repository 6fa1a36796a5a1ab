// The routes under /app/. They are for the interface in the same binary, and are no promise to other programs.
#pragma once

#include <functional>
#include <string>

#include "server/json.h"
#include "server/server.h"

namespace hone::app {

void add_library_routes(Server& server);
void add_agent_routes(Server& server);
void add_store_routes(Server& server);
void add_chat_routes(Server& server);
void add_reply_route(Server& server);

// Keeps what `hone tune --json` said of a model.
void save_tuning(const std::string& model, const std::string& report);

using Handler = std::function<Json(const RouteCall&)>;
// Only the server's own pages may call it. What saves the user's work is taken `while_draining` too.
void add_route(Server& server, const char* method, const std::string& path, Handler answer,
               bool while_draining = false);

}  // namespace hone::app
