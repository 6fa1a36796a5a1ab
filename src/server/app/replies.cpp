#include "server/app/replies.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>

#include "base/log.h"
#include "base/numbers.h"
#include "server/api_error.h"
#include "server/app/chat_prompt.h"
#include "server/app/store.h"
#include "server/request_log.h"

namespace hone::app {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kCheckpointInterval{3};
constexpr std::chrono::milliseconds kStopCheckInterval{50};
constexpr size_t kMaxChatBytes = 16 * kMiB;
constexpr size_t kMostRunning = 64;

// Adds the question, if there is one, and an empty reply. That is then the last message.
void open_reply(Chat& chat, const Replies::Asked& asked) {
  const bool exists = asked.parent < chat.size();
  const bool after_question = exists && asked.parent != Chat::kStart && chat.messages[asked.parent]["role"] == "user";
  if (!exists || after_question == asked.question.has_value())
    throw InvalidRequest("parent", "the parent is not a message that this can follow");
  const int question = asked.question ? chat.add(asked.parent, *asked.question) : asked.parent;

  // A try that said nothing is not worth keeping as a version.
  const int last = chat.size() - 1;
  const Json& before = chat.messages[last];
  if (chat.parent_of(last) == question && before.contains("ending") && before["content"] == "" &&
      !before.contains("reasoning")) {
    chat.messages.erase(last);
  }
  chat.shown = chat.add(question, {{"role", "assistant"}, {"content", ""}, {"model", asked.model}});
  if (to_text(chat.messages).size() > kMaxChatBytes)
    throw InvalidRequest("", "the chat would be larger than the limit of 16 MiB; shorten this, or start a new chat");
  chat.updated = now_ms();
  ++chat.revision;
}

void append(Json& message, const char* key, const std::string& piece) {
  message.emplace(key, "").first->get_ref<std::string&>() += piece;
}

int64_t in_milliseconds(double seconds) { return std::llround(1000 * seconds); }

}  // namespace

struct Replies::Running {
  uint64_t number = 0;
  std::string chat;
  int index = 0;
  Json message;         // it changes no more once it has an `ending`
  std::string unsaved;  // why
  bool saved = false;   // for the last time
  bool returned = false;
  std::mutex saving;  // so that a checkpoint cannot overtake the last save
  std::jthread thread;
};

Replies::~Replies() {
  for (const auto& reply : running_) reply->thread.request_stop();
  for (const auto& reply : running_) reply->thread.join();
}

std::shared_ptr<Replies::Running> Replies::find(const std::string& chat) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(running_, [&](const auto& one) { return one->chat == chat && !one->saved; });
  return found == running_.end() ? nullptr : *found;
}

std::optional<int> Replies::writing(const std::string& chat) const {
  const std::shared_ptr<Running> reply = find(chat);
  return reply ? std::optional(reply->index) : std::nullopt;
}

void Replies::ask(const Asked& asked, const HttpRequest& request) {
  const std::scoped_lock turn(asking_);
  if (find(asked.chat)) throw InvalidRequest("", "this chat is being answered; wait for the reply, or stop it");
  {
    const std::scoped_lock lock(mutex_);
    running_.remove_if([](const auto& reply) { return reply->returned; });
    if (running_.size() >= kMostRunning) throw QueueFull(fmt::format("{} chats are being answered", kMostRunning));
  }

  Chat opened;
  const auto open = [&](Chat& chat) {
    open_reply(chat, asked);
    opened = chat;
  };
  if (!change_chat(asked.chat, open, asked.title)) throw InvalidRequest("", "this chat has been deleted");

  const auto reply = std::make_shared<Running>(++asked_, asked.chat, opened.shown, opened.messages.back());
  const std::scoped_lock lock(mutex_);
  const HttpRequest head{request.method, request.path, request.headers, "", {}, request.client};
  reply->thread = std::jthread([this, &own = *reply, chat = std::move(opened), head](const std::stop_token& stop) {
    run(stop, own, chat, head);
  });
  running_.push_back(reply);
  events_->changed({"replies", "chats", "activity"});
}

void Replies::stop(const std::string& chat) {
  const std::scoped_lock turn(asking_);
  const std::shared_ptr<Running> reply = find(chat);
  if (!reply) return;
  amend(*reply, [](Json& message) { message["ending"] = "cancelled"; });
  reply->thread.request_stop();
  save(*reply, /*last=*/true);
}

void Replies::run(const std::stop_token& stop, Running& reply, const Chat& chat, const HttpRequest& request) {
  {
    RequestRecord record(request);
    try {
      write(stop, reply, chat, record);
    } catch (const std::exception&) {
      const ApiError error = record.failed(ApiError::current());
      Json failure{{"ending", "failed"}, {"error", error.message}};
      if (error.context > 0) {
        failure["too_long"] = true;
        failure["error"] = fmt::format("the message is too long: it makes a prompt of {} tokens, and {} fit",
                                       error.prompt_tokens, error.context);
      }
      if (!stop.stop_requested()) amend(reply, [&](Json& message) { message.update(failure); });
    }
  }
  // The disk may be full for a while. Meanwhile pages have the reply, and say why it is not saved.
  for (Clock::time_point tried = Clock::now(); !save(reply, /*last=*/true) && !stop.stop_requested();
       tried = Clock::now()) {
    while (Clock::now() - tried < kCheckpointInterval && !stop.stop_requested())
      std::this_thread::sleep_for(kStopCheckInterval);
  }
  const std::scoped_lock lock(mutex_);
  reply.saved = reply.returned = true;
  events_->changed({"replies", "activity"});
}

void Replies::write(const std::stop_token& stop, Running& reply, const Chat& chat, RequestRecord& record) {
  const Clock::time_point start = Clock::now();
  const Lease lease =
      server_.models().acquire(chat.messages.back()["model"].get<std::string>(), [&] { return stop.stop_requested(); });
  record.model = lease.name;
  record.loading = Clock::now() - start;
  const ChatPrompt prompt = prompt_for(chat, chat.parent_of(reply.index), lease);
  if (server_.options().log_prompts) record.prompt = lease.engine->render(prompt.request);
  if (stop.stop_requested()) return;

  Reply events = lease.engine->generate(prompt.request);
  // A deletion from here on finds the request in the engine. One a moment ago has not.
  if (!read_chat(chat.id)) return forget_chat_cache(server_.models(), chat.id);

  FinishReason reason = FinishReason::cancelled;
  bool finished = false;
  for (Clock::time_point saved = Clock::now(); !finished && !stop.stop_requested();) {
    const std::optional<Event> event = events.next(kStopCheckInterval);
    if (!event) continue;
    const auto* end = std::get_if<event::Finished>(&*event);
    if (end != nullptr) std::tie(finished, reason) = std::pair(true, end->reason);
    const ReplyStats& stats = events.stats();
    const std::chrono::duration<double> waited = Clock::now() - start;
    amend(reply, [&](Json& message) {
      if (const auto* text = std::get_if<event::Text>(&*event)) append(message, "content", text->text);
      if (const auto* thought = std::get_if<event::Reasoning>(&*event)) append(message, "reasoning", thought->text);
      if (prompt.left_out > 0) message["left_out"] = prompt.left_out;
      message["prompt_tokens"] = stats.usage.prompt_tokens;
      if (stats.usage.completion_tokens > 0) message.emplace("first_token_ms", in_milliseconds(waited.count()));
      message["tokens"] = stats.usage.completion_tokens;
      message["writing_ms"] = in_milliseconds(stats.decode_seconds);
      if (finished)
        message["ending"] = reason == FinishReason::length      ? "length"
                            : reason == FinishReason::cancelled ? "cancelled"
                                                                : "stop";
    });
    if (!finished && Clock::now() - saved >= kCheckpointInterval) {
      save(reply, /*last=*/false);
      saved = Clock::now();
    }
  }
  record.add(events.stats(), reason);
}

void Replies::amend(Running& reply, const std::function<void(Json&)>& change) {
  const std::scoped_lock lock(mutex_);
  if (!reply.message.contains("ending")) change(reply.message);
  events_->changed({"replies"});
}

// Returns whether there is nothing left to save.
bool Replies::save(Running& reply, bool last) {
  const std::scoped_lock turn(reply.saving);
  std::unique_lock lock(mutex_);
  if (reply.saved) return true;
  const Json message = reply.message;
  lock.unlock();

  std::string failure;
  try {
    change_chat(reply.chat, [&](Chat& chat) {
      if (reply.index < chat.size()) chat.messages[reply.index] = message;
      if (last) ++chat.revision;
    });
  } catch (const std::exception& error) {
    failure = error.what();
  }
  lock.lock();
  if (std::exchange(reply.unsaved, failure).empty() && !failure.empty())
    logger().warn("a reply was not saved: {}", failure);
  reply.saved = last && failure.empty();
  events_->changed({"replies"});
  if (reply.saved) events_->changed({"chats"});
  return failure.empty();
}

Events::Reader Replies::reader() const {
  using Lengths = std::map<std::string, size_t>;  // of what has been given, by key
  return [this, given = std::map<uint64_t, Lengths>()]() mutable {
    const std::scoped_lock lock(mutex_);
    std::map<uint64_t, Lengths> before = std::exchange(given, {});
    Json all = Json::array();
    for (const auto& reply : running_) {
      if (reply->saved) continue;
      Json& one = all.emplace_back(Json{{"chat", reply->chat},
                                        {"index", reply->index},
                                        {"fresh", !before.contains(reply->number)},
                                        {"unsaved", reply->unsaved}});
      for (const auto& [key, value] : reply->message.items()) {
        if (key != "content" && key != "reasoning") {
          one["message"][key] = value;
          continue;
        }
        const auto& text = value.get_ref<const std::string&>();
        one["message"][key] = text.substr(before[reply->number][key]);
        // With these, two events that add the same words are not taken for one.
        one["bytes"][key] = given[reply->number][key] = text.size();
      }
    }
    return all;
  };
}

}  // namespace hone::app
