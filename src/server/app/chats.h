#pragma once

#include <cstdint>
#include <string>

#include "server/host.h"
#include "server/json.h"

namespace hone::app {

// A chat as a window last saw it.
struct ChatVersion {
  explicit ChatVersion(const Field& chat);

  std::string id;    // also the cache tag of its requests
  int64_t revision;  // 0 until it is first saved
};

// With only the members that the interface knows, so that whatever is stored can be shown.
Json read_messages(const Field& list);

// Keeps the revision, since it writes for the window that holds it. False if the chat has another, or is gone.
bool amend_chat(const ChatVersion& chat, const Json& messages);

bool is_deleted(const ChatVersion& chat);

// Cancels a chat's reply, and removes its tokens from every model's cache, loaded or not.
void forget_chat_cache(ModelHost& host, const std::string& id);

}  // namespace hone::app
