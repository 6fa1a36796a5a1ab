#pragma once

#include <filesystem>
#include <vector>

#include "connect/agent.h"

namespace hone {

// Points an agent's settings at a server, in place of any earlier connection. Each file that existed is first copied to
// NAME.before-hone. If one cannot be parsed, none is touched. A file that gets the server's key becomes
// private. However this ends, `disconnect` can undo it. Returns the files.
std::vector<std::filesystem::path> connect(const Agent& agent, const Endpoint& server);

// Undoes that, and keeps what has been edited since. Returns the files; none if the agent was not connected.
std::vector<std::filesystem::path> disconnect(const Agent& agent);

// Whether there is anything for `disconnect` to undo.
bool is_connected(const Agent& agent);

// Whether the agent's settings, as they are now, send its requests to this server and model.
bool points_to(const Agent& agent, const Endpoint& server);

}  // namespace hone
