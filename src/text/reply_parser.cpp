#include "text/reply_parser.h"

#include <algorithm>
#include <utility>

#include "text/markup_scanner.h"

namespace hone {
namespace {

constexpr size_t kMaxEnvelope = 2 * MarkupScanner::kMaxName;

}  // namespace

ReplyParser::ReplyParser(std::shared_ptr<const ReplySetting> setting, std::vector<std::string> stops)
    : setting_(std::move(setting)),
      reasoning_open_(marked(setting_->format.reasoning_open)),
      reasoning_close_(marked(setting_->format.reasoning_close)),
      call_open_(setting_->tools.empty() ? "" : marked(setting_->format.call_open)),
      call_close_(marked(setting_->format.call_close)),
      quote_(marked(setting_->format.quote)),
      message_start_(marked(setting_->format.channels.start)),
      channel_(marked(setting_->format.channels.channel)),
      body_(marked(setting_->format.channels.body)),
      message_end_(marked(setting_->format.channels.end)),
      stops_(std::move(stops)) {
  const CallMarkup& call = setting_->format.call;
  value_end_ = marked(call.value_end);
  if (value_end_.starts_with('\n') && !call_open_.empty() && setting_->format.syntax == CallSyntax::xml) {
    function_open_ = marked(call.before_name[0]);
    quoted_call_ = setting_->format.call_open.spelling + '\n' + function_open_;
    for (size_t i = 0; const Markup* next : {&call.before_key, &call.end})
      early_ends_[i++] = value_end_.substr(1) + '\n' + marked(next->front());
  }
  for (const Marker* marker : setting_->format.markers()) {
    if (marker->token) marker_tokens_[*marker->token] = kTokenMark + marker->token_spelling();
  }
  if (setting_->start == ReplyStart::either && setting_->format.has_channels()) {
    place_ = Place::envelope;
  } else if (setting_->start != ReplyStart::either || reasoning_open_.empty()) {
    enter_prose(setting_->start == ReplyStart::reasoning ? Place::reasoning : Place::answer);
  }
  skip_ = setting_->drop_first_space ? " " : "";
}

std::vector<Event> ReplyParser::read(Token token, std::string_view bytes, bool shown) {
  if (const auto marker = marker_tokens_.find(token); marker != marker_tokens_.end()) {
    decoder_ = {};
    return parse(marker->second);
  }
  return shown ? parse(decoder_.decode(bytes)) : read_control(bytes);
}

// It also ends reasoning, since a model that draws one there has left its turn.
std::vector<Event> ReplyParser::read_control(std::string_view spelling) {
  if (!stops_.mention(spelling) || arguments_open()) return {};
  last_ = true;  // what came before it is no markup
  events_ = parse("");
  last_ = false;
  if (calls_ == 0 && !reasoning()) emit_text(stops_.pass(std::exchange(space_, {})));
  emit_text(stops_.pass(spelling, false));
  return std::exchange(events_, {});
}

std::vector<Event> ReplyParser::finish(bool cut) {
  const bool in_markup = place_ > Place::header || (place_ == Place::header && cut && !call_open_.empty());
  if (!in_markup) {
    last_ = true;
    events_ = parse("");
    if (calls_ == 0 && !reasoning()) emit_text(stops_.pass(space_));
  }
  emit_text(stops_.release());
  return std::exchange(events_, {});
}

bool ReplyParser::overruns_value(std::string_view bytes) const {
  const std::string text = held_ + std::string(bytes);
  const size_t end = text.find(value_end_);
  return end != std::string::npos && !std::string_view("\n").starts_with(text.substr(end + value_end_.size()));
}

bool ReplyParser::awaits_value_token() const {
  const Marker& end = setting_->format.call.value_end;
  return end.token && held_.ends_with(end.spelling.substr(0, end.before));
}

// Only a grammar can say what may follow a marker's token, or a closing tag that does not end its line.
bool ReplyParser::ending_value() const {
  const CallMarkup& call = setting_->format.call;
  return call.value_end.token ? contains(held_, {&kTokenMark, 1}) : call.after_value.empty() && near_value_end();
}

std::vector<Event> ReplyParser::parse(std::string_view text) {
  held_ += text;
  rest_ = held_;
  while (!stop_string() && step()) {
  }
  held_.erase(0, stop_string() ? held_.size() : held_.size() - rest_.size());
  return std::exchange(events_, {});
}

bool ReplyParser::step() {
  switch (place_) {
    case Place::start:
      return read_start();
    case Place::label:
      return read_label();
    case Place::reasoning:
    case Place::answer:
      return setting_->format.has_channels() ? read_messages_prose() : read_prose();
    case Place::envelope:
      return read_envelope();
    case Place::header:
      return read_header();
    case Place::parameters:
      return read_parameters();
    case Place::value:
      return read_value();
    case Place::arguments:
      if (setting_->format.has_json_arguments()) return read_arguments();
      return setting_->format.syntax == CallSyntax::python ? read_python() : read_delimited();
    case Place::tail:
      return read_tail();
    case Place::list:
      return read_list();
  }
  return false;
}

// Consumes up to and including the first whole marker, or else all that cannot begin one.
ReplyParser::Found ReplyParser::take_until(std::initializer_list<std::string_view> markers) {
  const std::string_view input = rest_;
  for (size_t at = 0; at < input.size(); ++at) {
    rest_ = input.substr(at);
    for (const std::string_view marker : markers) {
      if (marker.empty()) continue;
      if (rest_.starts_with(marker)) {
        rest_.remove_prefix(marker.size());
        return {input.substr(0, at), marker};
      }
      if (!last_ && marker.starts_with(rest_)) return {input.substr(0, at), {}};
    }
  }
  rest_ = {};
  return {input, {}};
}

void ReplyParser::put_back(size_t bytes) {
  rest_ = std::string_view(held_).substr(held_.size() - rest_.size() - bytes);
}

void ReplyParser::enter_prose(Place place) {
  const bool bare_calls = !setting_->tools.empty() && call_open_.empty() && !setting_->format.has_channels();
  const bool bare_call_may_follow = place == Place::answer && bare_calls;
  prose_ = place;
  place_ = bare_call_may_follow ? Place::header : place;
  space_.clear();
}

bool ReplyParser::read_start() {
  MarkupScanner opening(rest_, last_);
  if (opening.optional('\n').word(reasoning_open_).waiting()) return false;
  if (opening.matched()) {
    rest_ = opening.rest();
    open_reasoning();
  } else {
    enter_prose(Place::answer);
  }
  return true;
}

void ReplyParser::open_reasoning() {
  enter_prose(Place::reasoning);
  place_ = Place::label;
}

bool ReplyParser::read_label() {
  MarkupScanner label(rest_, last_);
  if (label.word(setting_->format.reasoning_label).waiting()) return false;
  if (label.matched()) rest_ = label.rest();
  place_ = Place::reasoning;
  skip_ = "\n";
  return true;
}

bool ReplyParser::read_prose() {
  const bool again = setting_->format.reasons_again;
  // Qwen3-Coder often leaves out a call's opening marker. After the marker's mere spelling, a call is being quoted.
  const Found found = take_until({call_open_, reasoning() || again ? reasoning_close_ : std::string_view(),
                                  again ? reasoning_open_ : std::string_view(),
                                  reasoning() ? std::string_view() : function_open_, quoted_call_});
  emit_prose(found.before);
  if (found.marker.empty()) return false;
  if (found.marker == call_open_ || found.marker == function_open_) {
    place_ = Place::header;
    unopened_ = found.marker == function_open_;
    if (unopened_) put_back(function_open_.size());
  } else if (found.marker == quoted_call_) {
    emit_prose(quoted_call_);
  } else if (found.marker == reasoning_open_) {
    open_reasoning();
  } else {
    enter_prose(Place::answer);
    skip_ = "\n";
  }
  return true;
}

// A model may leave out the end of one message, and go straight to the next one's envelope.
bool ReplyParser::read_messages_prose() {
  const Found found = take_until({message_end_, message_start_, channel_});
  emit_prose(found.before);
  if (found.marker.empty()) return false;
  if (found.marker != message_end_) put_back(found.marker.size());
  prose_ = Place::answer;
  place_ = Place::envelope;
  space_.clear();
  return true;
}

// What does not begin as an envelope, or goes on for too long, is the answer.
bool ReplyParser::read_envelope() {
  MarkupScanner marker(rest_, last_);
  MarkupScanner recipient(rest_, last_);
  marker.space().word({&kTokenMark, 1});
  recipient.space().word("to=");
  if (rest_.empty() || marker.waiting() || recipient.waiting()) return false;
  const size_t end = rest_.substr(0, kMaxEnvelope).find(body_);
  if (marker.matched() || recipient.matched()) {
    if (end != std::string_view::npos) {
      const std::string_view envelope = rest_.substr(0, end);
      rest_.remove_prefix(end + body_.size());
      open_message(envelope);
      return true;
    }
    if (rest_.size() < kMaxEnvelope) return false;
    if (marker.matched()) rest_ = marker.rest();
  }
  enter_prose(Place::answer);
  return true;
}

void ReplyParser::open_message(std::string_view envelope) {
  const Channels& channels = setting_->format.channels;
  tool_ = nullptr;
  if (const size_t at = envelope.find(channels.recipient); at != std::string_view::npos) {
    const std::string_view named = envelope.substr(at + channels.recipient.size());
    const std::string words = std::string(named.substr(0, named.find(kTokenMark))) + ' ';
    for (const Signature& tool : setting_->tools) {
      if (words.starts_with(tool.name + ' ') && (tool_ == nullptr || tool.name > tool_->name)) tool_ = &tool;
    }
  }
  if (tool_ != nullptr) {
    prose_ = Place::answer;
    place_ = Place::header;
    return;
  }
  const bool reasons = contains(envelope, (channel_.empty() ? channels.recipient : channel_) + channels.reasoning);
  enter_prose(reasons ? Place::reasoning : Place::answer);
  if (reasons ? has_reasoned_ : has_answered_) space_ = "\n\n";
}

// Whitespace before a marker frames it, and is dropped. With no marker to wait for, nothing is held.
void ReplyParser::emit_prose(std::string_view text) {
  text = trim_start(text, skip_);
  if (text.empty()) return;
  skip_ = {};
  const bool framed = (reasoning() || !call_open_.empty()) && !setting_->format.has_channels();
  const std::string_view certain = framed ? trim_end(text) : text;
  if (!certain.empty()) {
    (reasoning() ? has_reasoned_ : has_answered_) = true;
    std::string piece = std::exchange(space_, {}) + unmarked(certain);
    if (reasoning()) {
      events_.emplace_back(event::Reasoning{std::move(piece)});
    } else {
      emit_text(stops_.pass(piece));
    }
  }
  space_ += text.substr(certain.size());
}

void ReplyParser::emit_text(std::string text) {
  if (!text.empty()) events_.emplace_back(event::Text{std::move(text)});
}

void ReplyParser::emit_arguments(std::string text) {
  if (text.empty()) return;
  if (auto* latest = events_.empty() ? nullptr : std::get_if<event::ToolCallArguments>(&events_.back())) {
    latest->text += text;
  } else {
    events_.emplace_back(event::ToolCallArguments{calls_ - 1, std::move(text)});
  }
}

}  // namespace hone
