#include "server/app/chats.h"

#include "base/numbers.h"
#include "server/app/routes.h"
#include "server/app/store.h"
#include "state/folder.h"

namespace hone::app {
namespace {

constexpr size_t kMaxChatBytes = 16 * kMiB;
constexpr size_t kMaxTitleBytes = 1024;
constexpr std::string_view kChatPrefix = "/app/chats/";

std::string read_id(const Field& field) {
  std::string id = text_within(field, 64);
  if (id.empty() || id.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz-") != std::string::npos) {
    field.refuse("must be lower-case letters, digits and hyphens");
  }
  return id;
}

Json list_chats(const RouteCall& /*call*/) {
  const auto rows = begin_transaction().run("SELECT id, title, updated FROM chats ORDER BY updated DESC, rowid DESC");
  return to_array(
      rows, [](const auto& row) { return Json{{"id", row[0]}, {"title", row[1]}, {"updated", std::stoll(row[2])}}; });
}

// Null if there is none.
Json read_chat(const RouteCall& call) {
  const std::string id = call.request.path.substr(kChatPrefix.size());
  const auto rows = begin_transaction().run("SELECT title, revision, messages FROM chats WHERE id = ?", {id});
  if (rows.empty()) return nullptr;
  const Transaction::Row& row = rows.front();
  return {{"id", id}, {"title", row[0]}, {"revision", std::stoll(row[1])}, {"messages", Json::parse(row[2])}};
}

// If another window has saved or deleted the chat since this revision, nothing is written. With no title, it keeps
// the one that it has.
Json write_chat(const RouteCall& call) {
  const auto [id, revision] = ChatVersion(call.body);
  const bool titled = call.body["title"] || revision == 0;
  const std::string title = titled ? text_within(call.body["title"], kMaxTitleBytes) : "";
  const std::string messages = to_text(read_messages(call.body["messages"]));
  const bool tagged = call.body["tagged"].flag().value_or(false);

  Transaction transaction = begin_transaction();
  if (revision == 0) transaction.run("INSERT OR IGNORE INTO chats VALUES (?, '', 0, 0, '', ?)", {id, int64_t{tagged}});
  const auto stored = transaction.run("SELECT revision, title FROM chats WHERE id = ?", {id});
  if (stored.empty()) return {{"saved", false}, {"deleted", true}};
  if (std::stoll(stored[0][0]) != revision) return {{"saved", false}};
  transaction.run("UPDATE chats SET title = ?, updated = ?, revision = ?, messages = ? WHERE id = ?",
                  {titled ? title : stored[0][1], now_ms(), revision + 1, messages, id});
  transaction.commit();
  return {{"saved", true}, {"revision", revision + 1}};
}

// The revision is of the messages alone, so this is no conflict for any window.
Json rename_chat(const RouteCall& call) {
  const std::string id = read_id(call.body["id"]);
  const std::string title = text_within(call.body["title"], kMaxTitleBytes);
  Transaction transaction = begin_transaction();
  const auto renamed = transaction.run("UPDATE chats SET title = ? WHERE id = ? RETURNING id", {title, id});
  transaction.commit();
  return {{"deleted", renamed.empty()}};
}

Json delete_chat(const RouteCall& call) {
  const std::string id = read_id(call.body["id"]);
  Transaction transaction = begin_transaction();
  const auto deleted = transaction.run("DELETE FROM chats WHERE id = ? RETURNING tagged", {id});
  transaction.commit();
  forget_chat_cache(call.host, id);
  // Some of this chat's cached tokens have no tag, so they cannot be told from the rest.
  if (!deleted.empty() && deleted[0][0] == "0") {
    call.host.visit([](const std::string& /*name*/, Engine& engine) { engine.clear_cache(); });
    state::shrink_state_folder(0);
  }
  transaction.vacuum();
  return Json::object();
}

}  // namespace

ChatVersion::ChatVersion(const Field& chat)
    : id(read_id(chat["id"])), revision(chat["revision"].integer(0).value_or(0)) {}

Json read_messages(const Field& list) {
  if (!list.is_list()) list.refuse("must be an array");
  Json messages = Json::array();
  for (const Field& field : list.items()) {
    if (field["role"] != "user" && field["role"] != "assistant") field["role"].refuse("must be user or assistant");
    Json& message = messages.emplace_back(Json{{"role", field["role"].text()}, {"content", field["content"].text()}});
    for (const char* name : {"reasoning", "model", "ending", "error"}) {
      if (field[name]) message[name] = field[name].text();
    }
    for (const Field& image : field["images"].items()) {
      if (!image.text().starts_with("data:image/")) image.refuse("must be the data URL of an image");
      message["images"].push_back(image.text());
    }
    for (const char* name : {"tokens", "first_token_ms", "writing_ms"}) {
      if (const auto count = field[name].integer(0)) message[name] = *count;
    }
  }
  if (to_text(messages).size() > kMaxChatBytes) list.refuse("are larger than the limit of 16 MiB; start a new chat");
  return messages;
}

bool amend_chat(const ChatVersion& chat, const Json& messages) {
  const std::string text = to_text(messages);
  Transaction transaction = begin_transaction();
  const auto amended =
      transaction.run("UPDATE chats SET updated = ?, messages = ? WHERE id = ? AND revision = ? RETURNING id",
                      {now_ms(), text, chat.id, chat.revision});
  transaction.commit();
  return !amended.empty();
}

bool is_deleted(const ChatVersion& chat) {
  return chat.revision > 0 && begin_transaction().run("SELECT 1 FROM chats WHERE id = ?", {chat.id}).empty();
}

void forget_chat_cache(ModelHost& host, const std::string& id) {
  host.visit([&](const std::string& /*name*/, Engine& engine) { engine.forget(id); });
  state::remove_tagged_state(digest(id));
}

void add_chat_routes(Server& server) {
  add_route(server, "GET", "/app/chats", list_chats);
  add_route(server, "GET", std::string(kChatPrefix) + '*', read_chat);
  add_route(server, "POST", "/app/save-chat", write_chat, /*while_draining=*/true);
  add_route(server, "POST", "/app/rename-chat", rename_chat, /*while_draining=*/true);
  add_route(server, "POST", "/app/delete-chat", delete_chat, /*while_draining=*/true);
}

}  // namespace hone::app
