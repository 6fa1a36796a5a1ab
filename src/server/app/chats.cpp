#include "server/app/chats.h"

#include <algorithm>

#include "server/app/store.h"
#include "state/folder.h"
#include "text/characters.h"

namespace hone::app {
namespace {

std::optional<Chat> select_chat(Transaction& transaction, const std::string& id) {
  const auto rows = transaction.run("SELECT title, updated, revision, messages, shown FROM chats WHERE id = ?", {id});
  if (rows.empty()) return std::nullopt;
  const Transaction::Row& row = rows.front();
  Chat chat{id, row[0], std::stoll(row[1]), std::stoll(row[2]), Json::parse(row[3]), std::stoi(row[4])};
  if (chat.shown < 0 || chat.shown >= chat.size()) chat.shown = chat.size() - 1;
  return chat;
}

// About a line of the text around a byte.
std::string excerpt_at(std::string_view text, size_t at) {
  constexpr size_t kBefore = 24;
  constexpr size_t kLength = 120;
  const auto boundary = [&](size_t byte) {
    while (byte < text.size() && is_continuation(text[byte])) ++byte;
    return std::min(byte, text.size());
  };
  const size_t begin = boundary(at - std::min(at, kBefore));
  return (begin > 0 ? "…" : "") + std::string(text.substr(begin, boundary(begin + kLength) - begin));
}

// Nothing unless the title and the messages have every word between them. `texts` are rows of an index and a content.
std::optional<Json> match(std::vector<std::string> words, const std::string& title,
                          const std::vector<Transaction::Row>& texts) {
  const std::string first = words.front();
  const auto strike_off = [&](const std::string& lower) {
    std::erase_if(words, [&](const std::string& word) { return contains(lower, word); });
  };
  strike_off(unicode_lower_case(title));
  Json found = Json::object();
  for (const Transaction::Row& text : texts) {
    if (words.empty() && !found.empty()) break;
    const std::string lower = unicode_lower_case(text[1]);
    strike_off(lower);
    if (const size_t at = lower.find(first); at != std::string::npos && found.empty())
      found = {{"message", std::stoi(text[0])}, {"excerpt", excerpt_at(text[1], at)}};
  }
  return words.empty() ? std::optional(found) : std::nullopt;
}

}  // namespace

int Chat::parent_of(int index) const {
  return std::clamp(messages[index].value("parent", index - 1), kStart, index - 1);
}

std::vector<int> Chat::branch_to(int index) const {
  std::vector<int> branch;
  for (; index != kStart; index = parent_of(index)) branch.push_back(index);
  std::ranges::reverse(branch);
  return branch;
}

int Chat::latest_end(int index) const {
  std::vector<int> latest_child(size(), kStart);
  for (int child = index + 1; child < size(); ++child) {
    if (parent_of(child) != kStart) latest_child[parent_of(child)] = child;
  }
  while (latest_child[index] != kStart) index = latest_child[index];
  return index;
}

int Chat::add(int parent, Json message) {
  if (parent != size() - 1) message["parent"] = parent;
  messages.push_back(std::move(message));
  return size() - 1;
}

std::optional<Chat> read_chat(const std::string& id) {
  Transaction transaction = begin_transaction();
  return select_chat(transaction, id);
}

bool change_chat(const std::string& id, const std::function<void(Chat&)>& change,
                 const std::optional<std::string>& title) {
  Transaction transaction = begin_transaction();
  if (title) transaction.run("INSERT OR IGNORE INTO chats VALUES (?, ?, 0, 0, '[]', 1, -1)", {id, *title});
  std::optional<Chat> chat = select_chat(transaction, id);
  if (!chat) return false;
  change(*chat);
  transaction.run("UPDATE chats SET title = ?, updated = ?, revision = ?, messages = ?, shown = ? WHERE id = ?",
                  {chat->title, chat->updated, chat->revision, to_text(chat->messages), int64_t{chat->shown}, id});
  transaction.commit();
  return true;
}

void delete_chat(ModelHost& host, const std::string& id) {
  Transaction transaction = begin_transaction();
  const auto deleted = transaction.run("DELETE FROM chats WHERE id = ? RETURNING tagged", {id});
  transaction.commit();
  forget_chat_cache(host, id);
  // Some of this chat's cached tokens have no tag, so they cannot be told from the rest.
  if (!deleted.empty() && deleted[0][0] == "0") {
    host.visit([](const std::string& /*name*/, Engine& engine) { engine.clear_cache(); });
    state::shrink_state_folder(0);
  }
  transaction.vacuum();
}

void forget_chat_cache(ModelHost& host, const std::string& id) {
  host.visit([&](const std::string& /*name*/, Engine& engine) { engine.forget(id); });
  state::remove_tagged_state(digest(id));
}

Json list_chats() {
  const auto rows =
      begin_transaction().run("SELECT id, title, updated, revision FROM chats ORDER BY updated DESC, rowid DESC");
  return to_array(rows, [](const auto& row) {
    return Json{{"id", row[0]}, {"title", row[1]}, {"updated", std::stoll(row[2])}, {"revision", std::stoll(row[3])}};
  });
}

// It reads every chat. An index would be a second copy of the text, from which a deleted chat must be wiped too.
Json search_chats(const std::string& words) {
  constexpr size_t kMostFound = 100;
  const std::vector<std::string> wanted = split(unicode_lower_case(words), ' ');
  Json found = Json::array();
  if (wanted.empty()) return found;
  const Json chats = list_chats();
  Transaction transaction = begin_transaction();
  for (const Json& chat : chats) {
    const auto texts = transaction.run(
        "SELECT message.key, message.value ->> 'content' FROM chats, json_each(messages) AS message WHERE chats.id = ?",
        {chat["id"].get_ref<const std::string&>()});
    if (const std::optional<Json> place = match(wanted, chat["title"], texts)) found.emplace_back(chat).update(*place);
    if (found.size() == kMostFound) break;
  }
  return found;
}

}  // namespace hone::app
