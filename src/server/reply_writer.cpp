#include "server/reply_writer.h"

#include <ctime>

#include "text/characters.h"

namespace hone {
ReplyWriter::ReplyWriter(std::string_view id_prefix) : id_(random_id(id_prefix)), created_(std::time(nullptr)) {}

void ReplyWriter::add(const Event& event) {
  const bool says = !std::holds_alternative<event::Logprobs>(event) && !std::holds_alternative<event::Started>(event);
  if (says && reasons_in_text) set_think_tag(std::holds_alternative<event::Reasoning>(event));
  if (const auto* text = std::get_if<event::Text>(&event)) {
    extend(ReplyPart::Kind::text, text->text);
  } else if (const auto* reasoning = std::get_if<event::Reasoning>(&event)) {
    extend(reasons_in_text ? ReplyPart::Kind::text : ReplyPart::Kind::reasoning, reasoning->text);
  } else if (const auto* call = std::get_if<event::ToolCallBegun>(&event)) {
    open({.kind = ReplyPart::Kind::call, .call_id = call->id, .name = call->name, .call_index = call->index});
  } else if (const auto* arguments = std::get_if<event::ToolCallArguments>(&event)) {
    extend(ReplyPart::Kind::call, arguments->text);
  } else if (const auto* scores = std::get_if<event::Logprobs>(&event)) {
    logprobs_.push_back(*scores);
  } else if (const auto* start = std::get_if<event::Started>(&event)) {
    end_.usage = start->usage;
    started_ = true;
    started();
  } else {
    end_ = std::get<event::Finished>(event);
    finished_ = true;
    if (!parts_.empty()) closed(parts_.back());
    finished();
  }
}

void ReplyWriter::set_think_tag(bool open) {
  if (std::exchange(in_think_tag_, open) != open) extend(ReplyPart::Kind::text, open ? "<think>\n" : "\n</think>\n\n");
}

Json ReplyWriter::timings() const {
  const ReplyStats& stats = reply->stats();
  Json all{{"cache_n", stats.usage.cached_tokens}};
  const auto add = [&](const std::string& name, int tokens, double seconds, double rate) {
    all.update({{name + "_n", tokens},
                {name + "_ms", 1000 * seconds},
                {name + "_per_token_ms", rate > 0 ? 1000 / rate : 0},
                {name + "_per_second", rate}});
  };
  add("prompt", stats.usage.prompt_tokens - stats.usage.cached_tokens, stats.prefill_seconds, stats.prefill_rate());
  add("predicted", stats.usage.completion_tokens, stats.decode_seconds, stats.decode_rate());
  if (stats.drafted_tokens > 0)
    all.update({{"draft_n", stats.drafted_tokens}, {"draft_n_accepted", stats.accepted_tokens}});
  return all;
}

void ReplyWriter::open(ReplyPart part) {
  if (!parts_.empty()) closed(parts_.back());
  opened(parts_.emplace_back(std::move(part)));
}

void ReplyWriter::extend(ReplyPart::Kind kind, const std::string& piece) {
  if (parts_.empty() || parts_.back().kind != kind) open({.kind = kind});
  parts_.back().text += piece;
  extended(parts_.back(), piece);
}

void ReplyWriter::send(std::string_view data, std::string_view event_name) {
  if (!event_name.empty()) stream_.append("event: ").append(event_name).append("\n");
  stream_.append("data: ").append(data).append("\n\n");
}

void ReplyWriter::send_typed(const Json& data) { send(to_text(data), data.at("type").get_ref<const std::string&>()); }

}  // namespace hone
