// ReplyParser's states within a tool call: its header, its arguments in each syntax, and what follows them.

#include <algorithm>
#include <utility>

#include "text/history.h"
#include "text/markup_scanner.h"
#include "text/reply_parser.h"

namespace hone {
namespace {

// The bytes at which a name or a key ends, given the markup after it.
std::string ends_before(const Markup& markup) {
  return markup.empty() || markup[0].is_gap() ? std::string("\n<") + kTokenMark : marked(markup[0]).substr(0, 1);
}

}  // namespace

// Up to the first of the arguments, or past their opening bracket.
void ReplyParser::scan_header(MarkupScanner& scanner, std::string& name, std::string& id) const {
  const ReplyFormat& format = setting_->format;
  const CallMarkup& call = format.call;
  scanner.space();
  switch (format.syntax) {
    case CallSyntax::xml:
      scanner.markup(call.before_name).until(ends_before(call.after_name), name).markup(call.after_name);
      return;
    case CallSyntax::named:
      scanner.markup(call.before_name).until(ends_before(call.id.empty() ? call.after_name : Markup{call.id}), name);
      if (!call.id.empty()) scanner.word(marked(call.id)).until(ends_before(call.after_name), id);
      scanner.markup(call.after_name).space().word("{");
      return;
    case CallSyntax::delimited:
      scanner.word("call:").name('{', name);
      return;
    case CallSyntax::python:
      scanner.name('(', name);
      return;
    case CallSyntax::addressed:
      name = tool_->name;
      scanner.word("{");
      return;
    case CallSyntax::json:
      scanner.word("{").space().word("\"name\"").space().word(":").space().word("\"").name('"', name);
      scanner.space().word(",").space().word(json_quote(format.arguments_key)).space().word(":").space().word("{");
  }
}

bool ReplyParser::read_header() {
  const ReplyFormat& format = setting_->format;
  call_start_ = rest_.substr(0, 8 * MarkupScanner::kMaxName);
  if (format.syntax == CallSyntax::addressed) call_start_.insert(0, json_quote(tool_->name));
  std::string name;
  std::string id;
  MarkupScanner header(rest_, last_);
  scan_header(header.space().markup(format.call.list_open), name, id);
  // Prose may name a function so too, but then no tag follows.
  MarkupScanner certain = header;
  if (unopened_) certain.space().word("<");
  if (certain.waiting()) return false;

  const auto tool = std::ranges::find(setting_->tools, name, &Signature::name);
  if (certain.matched() && tool != setting_->tools.end()) {
    rest_ = header.rest();
    begin_call(*tool, std::move(id));
  } else {
    place_ = prose_;
    if (unopened_) rest_.remove_prefix(function_open_.size());
    emit_prose(unopened_ ? function_open_ : call_open_);
  }
  return true;
}

void ReplyParser::begin_call(const Signature& tool, std::string id) {
  emit_text(stops_.release());
  space_.clear();
  id = id.empty() ? id : short_id(id);
  events_.emplace_back(event::ToolCallBegun{.index = calls_++, .id = std::move(id), .name = tool.name});
  tool_ = &tool;
  parameters_ = 0;
  irregular_ = false;
  place_ = Place::parameters;
  if (setting_->format.syntax != CallSyntax::xml) {
    place_ = Place::arguments;
    delimited_ = DelimitedArguments(tool_);
    python_ = PythonArguments(tool_);
    nesting_ = {};
    nesting_.read('{');
    emit_arguments("{");
  }
}

bool ReplyParser::read_parameters() {
  if (rest_.empty()) return false;
  const CallMarkup& call = setting_->format.call;
  std::string key;
  MarkupScanner named(rest_, last_);
  named.markup(call.before_key).until(ends_before(call.after_key), key);
  // Qwen's line break may be missing, but a second is the value's own.
  MarkupScanner text = named;
  value_end_.starts_with('\n') ? text.word(">").optional('\n') : text.markup(call.after_key);
  MarkupScanner json = named;
  json.markup(call.after_json_key);
  const bool is_json = !call.after_json_key.empty() && json.matched();
  MarkupScanner end(rest_, last_);
  MarkupScanner close(rest_, last_);
  end.markup(call.end);
  const bool ends = !call.end.empty() && end.matched();

  if (text.matched() || is_json) {
    rest_ = (is_json ? json : text).rest();
    const Parameter* declared = tool_->find(key);
    const Types types = declared != nullptr ? declared->types : json_type::kAny;
    value_ = RawValue(call.after_json_key.empty() ? types
                      : is_json                   ? json_type::kAny & ~json_type::kString
                                                  : json_type::kString);
    any_text_ = !is_json && (declared == nullptr || declared->takes_any_text());
    emit_arguments((parameters_++ == 0 ? "{" : ",") + json_quote(key) + ":");
    place_ = Place::value;
  } else if (ends || close.word(call_close_).matched()) {
    if (ends) rest_ = end.rest();
    emit_arguments(parameters_ == 0 ? "{}" : "}");
    place_ = Place::tail;
  } else if (text.waiting() || json.waiting() || end.waiting() || close.waiting()) {
    return false;
  } else {
    rest_.remove_prefix(1);
  }
  return true;
}

// Values are raw text, so Qwen's closing tag counts only at the start of a line, or before more of the call's markup.
bool ReplyParser::read_value() {
  const Found found = take_until({value_end_, early_ends_[0], early_ends_[1]});
  emit_arguments(value_.append(unmarked(found.before)));
  if (found.marker.empty()) return false;
  if (found.marker != value_end_) {
    irregular_ = true;
    put_back(found.marker.size() - found.marker.find('\n'));
  }
  emit_arguments(value_.finish());
  place_ = Place::parameters;
  return true;
}

bool ReplyParser::read_arguments() {
  size_t length = 0;
  while (length < rest_.size() && place_ == Place::arguments) {
    if (nesting_.read(rest_[length++]) == 0) place_ = Place::tail;
  }
  emit_arguments(unmarked(rest_.substr(0, length)));
  rest_.remove_prefix(length);
  return place_ == Place::tail;
}

bool ReplyParser::read_delimited() {
  while (!rest_.empty() && !delimited_.complete()) {
    if (rest_.starts_with(quote_)) {
      rest_.remove_prefix(quote_.size());
      emit_arguments(delimited_.read_quote());
    } else if (rest_.starts_with(call_close_) && !delimited_.in_string()) {
      emit_arguments(delimited_.close_all());
    } else {
      const std::string_view character = rest_.substr(0, sequence_length(rest_[0]));
      rest_.remove_prefix(character.size());
      if (character[0] != kTokenMark) emit_arguments(delimited_.read(character));
    }
  }
  if (delimited_.complete()) place_ = Place::tail;
  return delimited_.complete();
}

bool ReplyParser::read_python() {
  while (!rest_.empty() && !python_.complete()) {
    if (rest_.starts_with(call_close_)) {
      emit_arguments(python_.close_all());
    } else {
      const std::string_view character = rest_.substr(0, sequence_length(rest_[0]));
      rest_.remove_prefix(character.size());
      if (character[0] != kTokenMark) emit_arguments(python_.read(character));
    }
  }
  if (python_.complete()) place_ = Place::tail;
  return python_.complete();
}

bool ReplyParser::read_tail() {
  const ReplyFormat& format = setting_->format;
  MarkupScanner tail(rest_, last_);
  if (format.call.id_member) {
    std::string id;
    MarkupScanner member = tail;
    if (member.space().word(",").space().word("\"id\"").space().word(":").space().word("\"").name('"', id).waiting())
      return false;
    if (member.matched()) tail = member;
  }
  if (format.syntax == CallSyntax::json) tail.space().optional('}');
  if (format.syntax == CallSyntax::named && !format.call.end.empty()) tail.space().markup(format.call.end);
  if (!format.call.listed && !call_close_.empty()) tail.space().word(call_close_);
  if (tail.waiting()) return false;
  if (tail.matched()) rest_ = tail.rest();
  place_ = Place::list;
  if (!format.call.listed) end_calls();
  return true;
}

// Another call, or the end of them. Where neither comes, the rest is prose.
bool ReplyParser::read_list() {
  const CallMarkup& call = setting_->format.call;
  MarkupScanner close(rest_, last_);
  close.space().markup(call.list_close);
  if (!call_close_.empty()) close.space().word(call_close_);
  if (close.waiting()) return false;
  std::string name;
  std::string id;
  MarkupScanner next(rest_, last_);
  scan_header(next.space().markup(call.separator), name, id);
  if (!close.matched() && next.waiting()) return false;

  const auto tool = std::ranges::find(setting_->tools, name, &Signature::name);
  if (!close.matched() && next.matched() && tool != setting_->tools.end()) {
    rest_ = next.rest();
    begin_call(*tool, std::move(id));
  } else {
    if (close.matched()) rest_ = close.rest();
    end_calls();
  }
  return true;
}

void ReplyParser::end_calls() {
  place_ = setting_->format.syntax == CallSyntax::addressed ? Place::envelope : prose_;
  skip_ = "\n";
}

}  // namespace hone
