#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <memory>
#include "hone/engine.h"
#include "hone/events.h"
#include "server/api_error.h"
#include "server/json.h"

namespace hone {

// A run of reasoning or of text, or one tool call.
struct ReplyPart {
  enum class Kind { reasoning, text, call };
  Kind kind = Kind::text;
  std::string text;  // a call's arguments
  std::string call_id;
  std::string name;
  int call_index = 0;
};

// Gathers a reply's events into parts. A protocol overrides the hooks to write them as a stream,
// and `whole` to write them at once.
class ReplyWriter {
 public:
  using Writers = std::vector<std::unique_ptr<ReplyWriter>>;

  explicit ReplyWriter(std::string_view id_prefix);
  virtual ~ReplyWriter() = default;

  [[nodiscard]] virtual const char* stream_type() const { return "text/event-stream"; }
  // Before any event, while the request may still be queued.
  virtual void begin() {}
  void add(const Event& event);
  // Writes what this protocol's clients count as a sign of life, and which changes no text.
  virtual void keep_alive() = 0;
  virtual void fail(const ApiError& error) = 0;
  // Whether it has all that it wants of the reply, which may then be cancelled.
  [[nodiscard]] virtual bool satisfied() const { return false; }
  // What has been written to the stream since the last call.
  std::string take() { return std::exchange(stream_, {}); }
  // The unstreamed body, after event::Finished.
  [[nodiscard]] virtual Json whole() const = 0;

  // Where a request may have several replies, each has a copy of the writer. Null if the protocol has no such.
  [[nodiscard]] virtual std::unique_ptr<ReplyWriter> copy() const { return nullptr; }
  // Once all have finished, the first ends the stream, or else makes the body.
  virtual void conclude(const Writers& /*all*/) {}
  [[nodiscard]] virtual Json join(const Writers& /*all*/) const { return whole(); }

  // Sees the request as the engine gets it.
  virtual void prepare(const Engine& /*engine*/, const Request& /*request*/) {}

  std::string model;
  int index = 0;                 // among the request's replies
  bool repeats_prompt = false;   // an earlier one has the same
  bool reasons_in_text = false;  // within <think> tags
  const Reply* reply = nullptr;

 protected:
  // Each hook is about the last of `parts_`.
  virtual void started() {}
  virtual void opened(const ReplyPart& /*part*/) {}
  virtual void extended(const ReplyPart& part, const std::string& piece) = 0;
  virtual void closed(const ReplyPart& /*part*/) {}
  virtual void finished() = 0;

  // As llama-server reports speed.
  [[nodiscard]] Json timings() const;

  void extend(ReplyPart::Kind kind, const std::string& piece);
  void send(std::string_view data, std::string_view event_name = {});
  // With its "type" as the event's name.
  void send_typed(const Json& data);
  // For a stream of plain lines.
  void send_line(std::string_view line) { stream_.append(line) += '\n'; }

  std::string id_;
  int64_t created_;  // seconds since 1970
  std::vector<ReplyPart> parts_;
  std::vector<event::Logprobs> logprobs_;
  event::Finished end_;  // its usage is known from event::Started on; the rest once `finished_`
  bool started_ = false;
  bool finished_ = false;

 private:
  void open(ReplyPart part);
  void set_think_tag(bool open);

  std::string stream_;
  bool in_think_tag_ = false;
};

}  // namespace hone
