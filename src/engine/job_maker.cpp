#include "engine/job_maker.h"

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "base/numbers.h"
#include "engine/guide.h"
#include "engine/validate.h"
#include "engine/vision/image_encoder.h"
#include "hone/error.h"
#include "text/gbnf.h"
#include "text/sampling_options.h"

namespace hone {
namespace {

// Preparing a prompt takes about ten times its size in memory, so larger ones than this take turns.
constexpr size_t kLargePromptBytes = kMiB;

Sampling complete(const Sampling& asked, const TextSettings& text, int vocabulary) {
  Sampling sampling = with_defaults(asked, text.sampling);
  sampling.top_k = std::max(0, sampling.top_k.value_or(0));
  if (sampling.dry_base < 1) sampling.dry_base = text.sampling.dry_base;  // as llama-server reads it
  for (const auto& [words, bias] : sampling.text_bias) {
    for (const Token token : text.tokenizer->encode_as_text(words)) {
      if (token < vocabulary) sampling.logit_bias[token] += bias;
    }
  }
  for (const Token token : text.suppressed_tokens) {
    if (token < vocabulary) sampling.logit_bias[token] = -std::numeric_limits<float>::infinity();
  }
  if (!sampling.seed) {
    std::random_device random;
    sampling.seed = std::uniform_int_distribution<uint64_t>()(random);
  }
  return sampling;
}

std::vector<Signature> callable_tools(const Conversation& conversation) {
  const ToolChoice& choice = conversation.tool_choice;
  std::vector<Signature> tools = read_signatures(conversation.tools);
  if (choice.mode == ToolChoice::Mode::none) return {};
  if (choice.mode != ToolChoice::Mode::required) return tools;
  if (!choice.name.empty()) std::erase_if(tools, [&](const Signature& tool) { return tool.name != choice.name; });
  if (tools.empty()) throw InvalidRequest("tool_choice", "tool_choice requires a tool that is not in tools");
  return tools;
}

}  // namespace

bool writes_images(const Tokenizer& tokenizer, const VisionTower& tower) {
  return tokenizer.escape(tower.marker) != tower.marker &&
         (tower.placeholder.empty() || tokenizer.find(tower.placeholder));
}

JobMaker::JobMaker(TextSettings text, ImageEncoder* images, bool whole_images)
    : text_(std::move(text)), images_(images), whole_images_(whole_images) {
  try {
    chat_.emplace(text_, images != nullptr ? images->tower().marker : "");
  } catch (const Error& error) {
    chat_error_ = error.what();
  }
  compiler_.emplace(tokenizer(), chat_ ? chat_->reply_format().tokens() : std::vector<Token>());
  for (Token token = 0; token < tokenizer().size(); ++token) {
    const std::string_view bytes = tokenizer().bytes(token);
    if (bytes.substr(0, bytes.size() - 1).find('>') != std::string_view::npos) past_tags_.push_back(token);
  }
}

Abilities JobMaker::abilities() const {
  return {.vision = images_ != nullptr,
          .infill = text_.infill.has_value(),
          .tools = chat_ && chat_->lists_tools(),
          .reasoning = chat_ && chat_->reply_format().reasons()};
}

std::vector<Token> JobMaker::tokenize(std::string_view text, std::optional<int> context) const {
  return tokenizer().with_start(tokenizer().encode(text, context));
}

ImageStyle JobMaker::image_style(Images* admitted) const {
  const auto describe = [this, admitted](const Image& image) {
    const std::shared_ptr<const PromptImage> known = images_->admit(image);
    if (admitted != nullptr) admitted->push_back(known);
    return ImageStyle::Tiles{known->tiling.texts, images_->tower().grid(known->tiling.tile).area()};
  };
  return {tokenizer().find(images_->tower().placeholder).value_or(0), describe};
}

Prompt JobMaker::prompt(const Request& request, std::optional<int> context, Images* images) const {
  validate_prompt(request);
  std::unique_lock turn(large_prompts_, std::defer_lock);
  if (prompt_bytes(request) > kLargePromptBytes) turn.lock();
  if (const auto* text = std::get_if<std::string>(&request.prompt)) return {.tokens = tokenize(*text, context)};
  if (const auto* tokens = std::get_if<std::vector<Token>>(&request.prompt)) return {.tokens = *tokens};
  if (const auto* infill = std::get_if<Infill>(&request.prompt)) {
    if (!text_.infill)
      throw InvalidRequest("suffix", "this model has no tokens for filling in the middle; choose a model for code");
    const int limit = context.value_or(INT_MAX);
    return infill_prompt(*infill, *text_.infill, tokenizer(),
                         limit - std::clamp(request.max_tokens.value_or(limit), 1, limit / 4 + 1));
  }
  if (!chat_) {
    throw InvalidRequest("messages", chat_error_ +
                                         "; give a Jinja template with --chat-template-file, or send a plain prompt "
                                         "(/v1/completions, or hone run --raw)");
  }
  const auto& conversation = std::get<Conversation>(request.prompt);
  if (images_ != nullptr) return chat_->prompt(conversation, context, image_style(images));
  if (std::ranges::any_of(conversation.messages, [](const Message& message) { return !message.images.empty(); }))
    throw InvalidRequest("messages",
                         "this model cannot see images; choose one that can, or give its mmproj file with --mmproj");
  return chat_->prompt(conversation, context);
}

JobMaker::Made JobMaker::make(const Request& request, int context, int vocabulary) const {
  validate_options(request, vocabulary);
  const auto* conversation = std::get_if<Conversation>(&request.prompt);
  auto setting = std::make_shared<ReplySetting>();
  if (conversation != nullptr) setting->tools = callable_tools(*conversation);

  Images images;
  Prompt prompt = this->prompt(request, context, &images);
  const auto length = static_cast<int>(prompt.tokens.size());
  // A reply needs room for one token.
  if (length >= context) throw ContextOverflow(length, length > context ? context : context - 1);
  validate_tokens(prompt.tokens, vocabulary);

  if (conversation != nullptr && chat_) {
    setting->format = chat_->reply_format();
    setting->start = prompt.start;
    setting->drop_first_space = tokenizer().pads_first_word() && prompt.answer_so_far.empty();
  }
  std::unique_ptr<Constraint> constraint = guide(request, prompt, setting);
  const int max_tokens = request.max_tokens.value_or(text_.max_tokens.value_or(kDefaultMaxTokens));
  std::vector<Token> stop_tokens = text_.stop_tokens;
  if (std::holds_alternative<Infill>(request.prompt))
    std::ranges::copy(text_.infill->ends, std::back_inserter(stop_tokens));
  Sampling sampling = complete(request.sampling, text_, vocabulary);
  if (request.ignore_eos && request.grammar.empty() && request.json_schema.empty()) {
    stop_tokens.clear();
  } else if (request.ignore_eos) {
    constexpr float kLastResort = -1e4F;  // the reply still ends where its grammar allows nothing else
    for (const Token token : stop_tokens) {
      if (token < vocabulary) sampling.logit_bias.emplace(token, kLastResort);
    }
  }
  return {Job{.prompt = std::move(prompt.tokens),
              .message_starts = std::move(prompt.message_starts),
              .preamble = prompt.preamble,
              .sampling = std::move(sampling),
              .max_tokens = std::min(max_tokens, context - length),
              .stop_tokens = std::move(stop_tokens),
              .logprobs = request.logprobs,
              .constraint = std::move(constraint),
              .images = images.empty() ? SequenceImages() : images_->place(images, prompt.tiles, whole_images_),
              .logprobs_after_sampling = request.logprobs_after_sampling,
              .spelling = [this](Token token) { return tokenizer().bytes(token); }},
          ReplyParser(setting, request.stop.empty() ? text_.stop : request.stop),
          chat_ && !setting->tools.empty() ? chat_->written_calls() : nullptr};
}

std::unique_ptr<Constraint> JobMaker::guide(const Request& request, const Prompt& prompt,
                                            const std::shared_ptr<ReplySetting>& setting) const {
  const auto* conversation = std::get_if<Conversation>(&request.prompt);
  const ToolChoice choice = conversation != nullptr ? conversation->tool_choice : ToolChoice();
  const bool may_reason = prompt.start != ReplyStart::answer || setting->format.reasons_again;
  const std::optional<int> budget = may_reason ? prompt.reasoning_budget : std::nullopt;
  const bool no_calls = choice.mode == ToolChoice::Mode::none;
  if (!request.grammar.empty() && (!setting->tools.empty() || !request.json_schema.empty()))
    throw InvalidRequest("grammar", "a grammar cannot go with tools or a schema; send one of them");
  const AnswerForm form{request.json_schema,
                        request.grammar.empty() ? "" : lark_from_gbnf(request.grammar, tokenizer())};
  if (setting->tools.empty() && form.empty() && !budget && !no_calls) return nullptr;

  setting->one_call = !choice.parallel || !request.json_schema.empty() || setting->format.calls_end_the_reply();
  GuideRules rules{
      .grammars = compile_reply_grammars(*compiler_, *setting, choice.mode == ToolChoice::Mode::required, form),
      .reasoning_budget = budget,
      .no_calls = no_calls,
      .past_tags = past_tags_,
      .budget_message = conversation != nullptr ? tokenizer().escape(conversation->reasoning_budget_message) : ""};

  std::optional<Matcher>& answer = rules.grammars.answer;
  if (answer && choice.mode != ToolChoice::Mode::required && !answer->accept(prompt.answer_so_far)) {
    throw InvalidRequest("messages",
                         "the last message, which the reply continues, does not fit the schema or the grammar");
  }
  return std::make_unique<Guide>(text_, setting, std::move(rules));
}

}  // namespace hone
