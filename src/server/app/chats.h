// Chats in app.sqlite.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/host.h"
#include "server/json.h"

namespace hone::app {

// A tree of messages, in the order in which they were written, so a message's index never changes. Each follows its
// `parent`, or else the one before it. Those that follow the same one are versions of each other.
struct Chat {
  static constexpr int kStart = -1;  // the parent of a first message

  std::string id;  // also the cache tag of its requests
  std::string title;
  int64_t updated = 0;   // milliseconds since 1970
  int64_t revision = 0;  // rises with every change that a page must fetch
  Json messages = Json::array();
  int shown = kStart;  // the last message of the branch that is on view

  [[nodiscard]] int size() const { return static_cast<int>(messages.size()); }
  [[nodiscard]] int parent_of(int index) const;
  // From the first message to this one.
  [[nodiscard]] std::vector<int> branch_to(int index) const;
  // Goes on from this message by the latest version of each that follows.
  [[nodiscard]] int latest_end(int index) const;
  // Returns its index.
  int add(int parent, Json message);
};

std::optional<Chat> read_chat(const std::string& id);

// Reads, changes and writes in one transaction. A chat that is not there is made if it gets a `title`; otherwise this
// returns false.
bool change_chat(const std::string& id, const std::function<void(Chat&)>& change,
                 const std::optional<std::string>& title = std::nullopt);

// Also removes its tokens from the cache of every model.
void delete_chat(ModelHost& host, const std::string& id);

// Cancels a chat's request, and removes its tokens from every model's cache, loaded or not.
void forget_chat_cache(ModelHost& host, const std::string& id);

// The latest first, each with its `id`, `title`, `updated` and `revision`.
Json list_chats();

// The latest chats whose title or messages hold every word, in any letter case. Each has the `message` that holds the
// first word, if one does, and an `excerpt` of it.
Json search_chats(const std::string& words);

}  // namespace hone::app
