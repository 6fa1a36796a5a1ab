#pragma once

#include <array>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/json_nesting.h"
#include "hone/events.h"
#include "text/characters.h"
#include "text/python_arguments.h"
#include "text/raw_value.h"
#include "text/reply_format.h"
#include "text/signature.h"
#include "text/stop_strings.h"

namespace hone {

class MarkupScanner;

// What is known of a reply before it begins.
struct ReplySetting {
  ReplyFormat format;
  ReplyStart start = ReplyStart::answer;
  std::vector<Signature> tools;  // those that may be called
  bool drop_first_space = false;
  bool one_call = false;  // the reply ends with its first call
};

// Turns a reply's tokens into events as soon as their meaning is certain. How the text is cut into tokens changes
// only how the events' text is cut. A call has an id only if the model wrote one.
class ReplyParser {
 public:
  // In the order that a call passes through them.
  enum class Place { start, label, reasoning, answer, envelope, header, parameters, value, arguments, tail, list };

  explicit ReplyParser(std::shared_ptr<const ReplySetting> setting, std::vector<std::string> stops = {});

  // `bytes` is the token's text, which is ignored if the token is one of the format's markers. A control token is
  // not `shown`: its bytes count only towards a stop string that spells it.
  std::vector<Event> read(Token token, std::string_view bytes, bool shown = true);
  // Gives up what was held back. `cut`: the model had not finished, so half-written markup is not text.
  std::vector<Event> finish(bool cut);

  [[nodiscard]] const std::optional<std::string>& stop_string() const { return stops_.matched(); }
  [[nodiscard]] Place place() const { return place_; }
  // Also true in a call made while reasoning.
  [[nodiscard]] bool reasoning() const { return prose_ == Place::reasoning; }
  [[nodiscard]] int calls() const { return calls_; }
  [[nodiscard]] bool arguments_open() const { return place_ > Place::header && place_ < Place::tail; }
  // In the header of a call whose opening marker the model has left out, and which may yet prove to be text.
  [[nodiscard]] bool unopened_call() const { return place_ == Place::header && unopened_; }
  // The latest call after its opening marker, for as long as it is short. An addressed one follows its name, in quotes.
  [[nodiscard]] const std::string& call_start() const { return call_start_; }
  // In a value that may be any text.
  [[nodiscard]] bool in_free_text() const { return place_ == Place::value && any_text_ && !ending_value(); }
  // Whether the token within the marker that ends a value may come next.
  [[nodiscard]] bool awaits_value_token() const;
  // Whether a token may now finish the value's closing tag, and whether these bytes would go on past that tag's line.
  [[nodiscard]] bool near_value_end() const { return held_.size() > 3; }
  [[nodiscard]] bool overruns_value(std::string_view bytes) const;
  // This call has ended a value in a way that its template never does.
  [[nodiscard]] bool irregular() const { return irregular_ && place_ > Place::header; }

 private:
  struct Found {
    std::string_view before;
    std::string_view marker;  // empty if none is whole yet
  };

  std::vector<Event> parse(std::string_view text);
  std::vector<Event> read_control(std::string_view spelling);
  // Each of these consumes from `rest_`, and returns whether to go on without more input.
  bool step();
  bool read_start();
  bool read_label();
  bool read_prose();
  bool read_messages_prose();
  bool read_envelope();
  bool read_header();
  bool read_parameters();
  bool read_value();
  bool read_arguments();
  bool read_delimited();
  bool read_python();
  bool read_tail();
  bool read_list();

  [[nodiscard]] bool ending_value() const;
  void scan_header(MarkupScanner& scanner, std::string& name, std::string& id) const;
  void end_calls();

  Found take_until(std::initializer_list<std::string_view> markers);
  void put_back(size_t bytes);
  void open_reasoning();
  void open_message(std::string_view envelope);
  void enter_prose(Place place);
  void begin_call(const Signature& tool, std::string id);
  void emit_prose(std::string_view text);
  void emit_text(std::string text);
  void emit_arguments(std::string text);

  std::shared_ptr<const ReplySetting> setting_;
  // The markers, as they appear in the input.
  std::string reasoning_open_, reasoning_close_, call_open_, call_close_, quote_;
  std::string function_open_, quoted_call_;  // of Qwen's XML calls; otherwise empty
  std::string value_end_;
  std::array<std::string, 2> early_ends_;  // of a value, where its marker should start a line but does not
  std::map<Token, std::string> marker_tokens_;
  std::string message_start_, channel_, body_, message_end_;
  Utf8Decoder decoder_;
  StopStrings stops_;

  std::string held_;       // input whose meaning is not yet certain
  std::string_view rest_;  // of `held_`, while parsing
  bool last_ = false;      // no more input will come
  std::vector<Event> events_;

  Place place_ = Place::start;
  Place prose_ = Place::answer;  // what a call interrupts
  std::string_view skip_;        // characters to drop before the next prose
  std::string space_;            // whitespace that markup may yet claim
  bool has_reasoned_ = false;
  bool has_answered_ = false;

  int calls_ = 0;
  const Signature* tool_ = nullptr;
  std::string call_start_;
  bool unopened_ = false;
  int parameters_ = 0;
  RawValue value_;
  bool any_text_ = false;
  bool irregular_ = false;
  JsonNesting nesting_;
  DelimitedArguments delimited_;
  PythonArguments python_;
};

}  // namespace hone
