#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "server/app/chats.h"
#include "server/app/events.h"
#include "server/server.h"

namespace hone::app {

// The replies that are being written in Chat. They are the server's, so they need no window and hold no connection.
// Each is saved every few seconds and at its end. Destroying this saves them as far as they have got.
class Replies {
 public:
  struct Asked {
    std::string chat;
    std::optional<std::string> title;  // of a new chat
    int parent = Chat::kStart;
    std::optional<Json> question;  // unset: `parent` is a question, and gets another reply
    std::string model;
  };

  Replies(Server& server, std::shared_ptr<Events> events) : server_(server), events_(std::move(events)) {}
  ~Replies();

  // Saves the question, and begins its reply. Throws InvalidRequest if the chat is gone, or is being answered.
  void ask(const Asked& asked, const HttpRequest& request);
  // Returns once the reply is saved, even if its model is still loading.
  void stop(const std::string& chat);

  // The index of the message that is being written.
  [[nodiscard]] std::optional<int> writing(const std::string& chat) const;

  // For each reply: its `chat`, its `index`, and the `content` and `reasoning` since the last call, or all of them if
  // it is `fresh`.
  [[nodiscard]] Events::Reader reader() const;

 private:
  struct Running;

  [[nodiscard]] std::shared_ptr<Running> find(const std::string& chat) const;
  void run(const std::stop_token& stop, Running& reply, const Chat& chat, const HttpRequest& request);
  void write(const std::stop_token& stop, Running& reply, const Chat& chat, RequestRecord& record);
  void amend(Running& reply, const std::function<void(Json& message)>& change);
  bool save(Running& reply, bool last);

  Server& server_;
  std::shared_ptr<Events> events_;
  std::mutex asking_;         // one question at a time
  mutable std::mutex mutex_;  // for the list, and for what changes in its entries
  std::list<std::shared_ptr<Running>> running_;
  uint64_t asked_ = 0;
};

}  // namespace hone::app
