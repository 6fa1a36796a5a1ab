// A reply in Chat. The server saves it, since it may outlast its window, and the window may outlast the server.
#include <chrono>

#include "base/log.h"
#include "server/app/chats.h"
#include "server/app/routes.h"
#include "server/protocols.h"
#include "server/reply_writer.h"

namespace hone::app {
namespace {

constexpr std::chrono::seconds kCheckpointInterval{3};

// Each event has more of the message's `content` or `reasoning`. The last has its ending, and says if it was `saved`.
class SavedReply final : public ReplyWriter {
 public:
  // One that replaces other replies is saved only if it gets to its end.
  SavedReply(ChatVersion chat, Json history, bool replaces)
      : ReplyWriter(""), chat_(std::move(chat)), history_(std::move(history)), replaces_(replaces) {}

  void keep_alive() override { send("{}"); }

  void fail(const ApiError& error) override {
    const bool saved = !replaces_ && save();
    send(to_text({{"ending", "failed"}, {"error", error.message}, {"saved", saved}}));
  }

  // The message so far.
  [[nodiscard]] Json whole() const override {
    std::string content;
    std::string reasoning;
    for (const ReplyPart& part : parts_) (part.kind == ReplyPart::Kind::reasoning ? reasoning : content) += part.text;
    Json message{{"role", "assistant"}, {"content", content}, {"model", model}};
    if (!reasoning.empty()) message["reasoning"] = reasoning;
    if (finished_) message.update(ending());
    return message;
  }

 private:
  void extended(const ReplyPart& part, const std::string& piece) override {
    send(to_text({{part.kind == ReplyPart::Kind::reasoning ? "reasoning" : "content", piece}}));
    if (!replaces_ && std::chrono::steady_clock::now() - saved_at_ >= kCheckpointInterval) save();
  }

  void finished() override {
    Json last = ending();
    last["saved"] = save();
    send(to_text(last));
  }

  [[nodiscard]] Json ending() const {
    return {{"ending", end_.reason == FinishReason::length ? "length" : "stop"},
            {"tokens", end_.usage.completion_tokens}};
  }

  // A failure does not end the reply. The window saves it too, at the end, and shows the cause.
  bool save() try {
    saved_at_ = std::chrono::steady_clock::now();
    Json messages = history_;
    messages.push_back(whole());
    return amend_chat(chat_, messages);
  } catch (const Error& error) {
    logger().warn("a reply was not saved: {}", error.what());
    return false;
  }

  ChatVersion chat_;
  Json history_;
  bool replaces_;
  std::chrono::steady_clock::time_point saved_at_ = std::chrono::steady_clock::now();
};

// The body is a chat completion's, and its `chat` says where the reply belongs.
HttpResponse answer_chat(const RouteCall& call) {
  const Field place = call.body["chat"];
  const ChatVersion chat(place);
  Exchange exchange = read_chat_completion(call.body);
  exchange.request.cache_tag = chat.id;
  exchange.choices = 1;
  exchange.reasoning_place = RequestDefaults::ReasoningPlace::own_field;
  exchange.writer =
      std::make_unique<SavedReply>(chat, read_messages(place["history"]), place["replaces"].flag().value_or(false));
  HttpResponse response = generate(call, lease_for(call), std::move(exchange), true);
  // A deletion from here on finds the request in the engine. One while the model was loading has not.
  if (is_deleted(chat)) {
    forget_chat_cache(call.host, chat.id);
    place.refuse("has been deleted");
  }
  return response;
}

}  // namespace

void add_reply_route(Server& server) { server.add({"POST", "/app/reply", answer_chat, Route::Callers::own_pages}); }

}  // namespace hone::app
