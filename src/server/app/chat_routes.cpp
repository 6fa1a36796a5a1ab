#include "server/app/replies.h"
#include "server/app/routes.h"
#include "server/app/store.h"

namespace hone::app {
namespace {

constexpr size_t kMaxTitleBytes = 1024;
constexpr size_t kMaxQueryBytes = 256;

std::string read_id(const Field& field) {
  std::string id = text_within(field, 64);
  if (id.empty() || id.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz-") != std::string::npos) {
    field.refuse("must be lower-case letters, digits and hyphens");
  }
  return id;
}

// With only the members that the interface knows, so that whatever is stored can be shown.
Json read_question(const Field& field) {
  Json message{{"role", "user"}, {"content", field["content"].text()}};
  for (const Field& image : field["images"].items()) {
    if (!image.text().starts_with("data:image/")) image.refuse("must be the data URL of an image");
    message["images"].push_back(image.text());
  }
  return message;
}

Json describe_chat(const Chat& chat) {
  return {{"id", chat.id},       {"title", chat.title},       {"updated", chat.updated},
          {"shown", chat.shown}, {"revision", chat.revision}, {"messages", chat.messages}};
}

Json export_chats(const RouteCall& /*call*/) {
  Json chats = Json::array();
  for (const Json& listed : list_chats()) {
    if (const std::optional<Chat> chat = read_chat(listed["id"])) chats.push_back(describe_chat(*chat));
  }
  return chats;
}

class Chats {
 public:
  explicit Chats(const Routes& routes)
      : replies(routes.server, routes.events), host_(routes.server.models()), events_(routes.events) {}

  // Null if there is none.
  [[nodiscard]] Json read(const std::string& id) const {
    const std::optional<int> before = replies.writing(id);
    const std::optional<Chat> chat = read_chat(id);
    if (!chat) return nullptr;
    Json described = describe_chat(*chat);
    if (const std::optional<int> after = replies.writing(id); after || before)
      described["writing"] = after ? *after : *before;
    return described;
  }

  void ask(const RouteCall& call) {
    const Field& body = call.body;
    Replies::Asked asked{.chat = read_id(body["id"]),
                         .parent = body["parent"].integer(Chat::kStart).value_or(Chat::kStart),
                         .model = text_within(body["model"], kMaxTitleBytes)};
    if (body["title"]) asked.title = text_within(body["title"], kMaxTitleBytes);
    if (body["question"]) asked.question = read_question(body["question"]);
    replies.ask(asked, call.request);
  }

  void stop(const RouteCall& call) { replies.stop(read_id(call.body["id"])); }

  void rename(const RouteCall& call) {
    change(call, [title = text_within(call.body["title"], kMaxTitleBytes)](Chat& chat) { chat.title = title; });
  }

  // Puts the branch of a message on view.
  void show(const RouteCall& call) {
    change(call, [index = call.body["message"]](Chat& chat) {
      chat.shown = chat.latest_end(index.integer(0, chat.size() - 1).value_or(chat.shown));
    });
  }

  void remove(const RouteCall& call) {
    stop(call);
    delete_chat(host_, read_id(call.body["id"]));
    events_->changed({"chats", "trees"});
  }

  Replies replies;

 private:
  void change(const RouteCall& call, const std::function<void(Chat&)>& edit) {
    const auto revise = [&](Chat& chat) {
      edit(chat);
      ++chat.revision;
    };
    if (!change_chat(read_id(call.body["id"]), revise)) throw InvalidRequest("", "this chat has been deleted");
    events_->changed({"chats"});
  }

  ModelHost& host_;
  std::shared_ptr<Events> events_;
};

constexpr std::pair<const char*, void (Chats::*)(const RouteCall&)> kChatVerbs[] = {
    {"ask", &Chats::ask},           {"stop", &Chats::stop},          {"rename-chat", &Chats::rename},
    {"show-version", &Chats::show}, {"delete-chat", &Chats::remove},
};

}  // namespace

void add_chat_routes(const Routes& routes) {
  const auto chats = std::make_shared<Chats>(routes);
  routes.topic("chats", kStoreInterval, list_chats);
  routes.topic("replies", kStoreInterval, chats->replies.reader());
  routes.get("chats/*", [chats](const RouteCall& call) {
    return chats->read(call.request.path.substr(std::string_view("/app/chats/").size()));
  });
  routes.get("export", export_chats);
  routes.post("search-chats",
              [](const RouteCall& call) { return search_chats(text_within(call.body["words"], kMaxQueryBytes)); });
  for (const auto& [name, verb] : kChatVerbs) {
    const auto answer = [chats, verb](const RouteCall& call) {
      std::invoke(verb, *chats, call);
      return Json::object();
    };
    routes.post(name, answer, /*while_draining=*/verb != &Chats::ask);
  }
}

}  // namespace hone::app
