#pragma once

#include <algorithm>
#include <random>

#include "base/files.h"
#include "engine/channel.h"
#include "engine/job_maker.h"
#include "engine/reply.h"
#include "text/transcript.h"

namespace hone {

constexpr int kContext = 16384;

// The 256 bytes, a few tokens that straddle markup, and the markers of every family.
inline std::shared_ptr<const Tokenizer> small_tokenizer(bool tag_tokens = true) {
  Vocabulary vocabulary{.byte_level = false};
  const auto add = [&](TokenKind kind, std::initializer_list<std::string> spellings) {
    vocabulary.spellings.insert(vocabulary.spellings.end(), spellings);
    vocabulary.kinds.resize(vocabulary.spellings.size(), kind);
  };
  for (int byte = 0; byte < 256; ++byte) add(TokenKind::normal, {fmt::format("<0x{:02X}>", byte)});
  add(TokenKind::normal, {">", "<", "/", "\n", "\"", "}", ">\n", "</", "\n\n", "\"}", ">>"});
  vocabulary.merges = {{">", "\n"}, {"<", "/"}, {"\n", "\n"}, {"\"", "}"}, {">", ">"}};
  if (tag_tokens) add(TokenKind::added, {"<think>", "</think>", "<tool_call>", "</tool_call>"});
  add(TokenKind::control, {"<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"});
  add(TokenKind::control, {"<|turn>", "<turn|>", "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|\"|>",
                           "<|tool_response>", "<tool_response|>", "<start_of_turn>", "<end_of_turn>"});
  add(TokenKind::control, {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|call|>"});
  vocabulary.settings = R"({"model":{"type":"BPE","vocab":{},"merges":[],"byte_fallback":true}})";
  return std::make_shared<Tokenizer>(vocabulary);
}

inline std::string test_template(const std::string& name) { return read_file(HONE_TEMPLATES "/" + name + ".jinja"); }

inline std::string chatml() { return test_template("../../src/text/templates/chatml"); }

// A model that says its script as far as the constraint lets it, and babbles where it does not.
class Actor {
 public:
  // With no template, it has ChatML.
  explicit Actor(const std::string& chat_template, bool tag_tokens = true)
      : tokenizer_(small_tokenizer(tag_tokens)),
        end_(tokenizer_->encode("<|im_end|>")[0]),
        jobs_({.tokenizer = tokenizer_,
               .chat_template = chat_template.empty() ? chatml() : chat_template,
               .stop_tokens = tokenizer_->encode("<|im_end|><|eot_id|><turn|><|tool_response><|call|>"),
               .sampling = {.temperature = 0.5, .top_k = 7}}) {}

  [[nodiscard]] const Tokenizer& tokenizer() const { return *tokenizer_; }
  [[nodiscard]] Job job(const Request& request) const { return jobs_.make(request, kContext, tokenizer_->size()).job; }
  [[nodiscard]] std::string prompt(const Conversation& conversation) const {
    return tokenizer_->decode(job({conversation}).prompt);
  }

  // What `tokenizer().escape` has marked in the script is spelled out as text.
  [[nodiscard]] Transcript play(const Request& request, const std::string& script, unsigned seed = 1) const {
    auto [job, parser, written] = jobs_.make(request, kContext, tokenizer_->size());
    const auto channel = std::make_shared<Channel>([] {});
    channel->send(update::Admitted{});
    channel->send(speak(job, tokenizer_->encode(script + "<|im_end|>", {}, /*escaped=*/true), seed, *channel));
    Reply reply(std::make_unique<Reply::Impl>(Updates(channel), std::move(parser), *tokenizer_,
                                              Reply::Impl::Options{static_cast<int>(job.prompt.size()), job.stop_tokens,
                                                                   job.logprobs.has_value(), false, written}));
    Transcript transcript;
    while (const std::optional<Event> event = reply.next()) transcript.add(*event);
    return transcript;
  }

 private:
  update::Ended speak(Job& job, std::span<const Token> script, unsigned seed, Channel& channel) const {
    std::mt19937 random(seed);
    std::vector<float> logits(tokenizer_->size());
    for (int count = 0; count < job.max_tokens; ++count) {
      for (float& logit : logits) logit = static_cast<float>(random() % 1000);
      // Leaning towards whatever closes something keeps the babble short.
      for (const char closer : std::string_view("\"]},\n</parameter>")) logits[closer] += 60;
      logits[end_] += 2000;
      if (!script.empty()) logits[script[0]] += 5000;
      if (job.constraint) job.constraint->restrict(logits);
      const auto token = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
      if (job.constraint) job.constraint->accept(token);
      if (!script.empty() && token == script[0]) script = script.subspan(1);
      channel.send(update::Sampled{token, -1, {{token, -1}}});
      if (std::ranges::count(job.stop_tokens, token) > 0) return update::Ended::stop_token;
    }
    return update::Ended::length;
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  Token end_;
  JobMaker jobs_;
};

inline Message system_says(std::string text) { return {Role::system, std::move(text)}; }
inline Message user_says(std::string text) { return {Role::user, std::move(text)}; }
inline Message assistant_says(std::string text) { return {Role::assistant, std::move(text)}; }

// The field that a request is refused for; empty if it is not.
inline std::string refused_field(const Actor& actor, const Request& request) {
  try {
    std::ignore = actor.job(request);
    return "";
  } catch (const InvalidRequest& error) {
    return error.field;
  }
}

}  // namespace hone
