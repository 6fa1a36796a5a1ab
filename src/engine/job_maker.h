#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "engine/job.h"
#include "engine/vision/image_encoder.h"
#include "hone/abilities.h"
#include "hone/request.h"
#include "text/chat.h"
#include "text/grammar.h"
#include "text/reply_parser.h"
#include "text/text_settings.h"

namespace hone {

struct VisionTower;

// Whether a tokenizer has the tokens with which a tower's images are written.
bool writes_images(const Tokenizer& tokenizer, const VisionTower& tower);

// Turns requests into jobs, on the caller's thread. Safe from any number of them. It must outlive its jobs.
class JobMaker {
 public:
  using Images = std::vector<std::shared_ptr<const PromptImage>>;
  struct Made {
    Job job;
    ReplyParser parser;
    WrittenCalls* written = nullptr;  // where to remember the reply, if it makes calls
  };

  // `images` may be null. `whole_images` is Graph::needs_whole_images.
  explicit JobMaker(TextSettings text, ImageEncoder* images = nullptr, bool whole_images = false);

  // Throws InvalidRequest or ContextOverflow.
  [[nodiscard]] Made make(const Request& request, int context, int vocabulary) const;
  // `context` is as for Tokenizer::encode.
  [[nodiscard]] Prompt prompt(const Request& request, std::optional<int> context = {}, Images* images = nullptr) const;
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text, std::optional<int> context = {}) const;
  [[nodiscard]] const Tokenizer& tokenizer() const { return *text_.tokenizer; }
  [[nodiscard]] const TextSettings& text() const { return text_; }
  [[nodiscard]] Abilities abilities() const;

 private:
  [[nodiscard]] std::unique_ptr<Constraint> guide(const Request& request, const Prompt& prompt,
                                                  const std::shared_ptr<ReplySetting>& setting) const;

  [[nodiscard]] ImageStyle image_style(Images* admitted) const;

  TextSettings text_;
  ImageEncoder* images_;
  bool whole_images_;
  std::optional<Chat> chat_;  // unset if the template is missing or broken, which spoils only conversations
  std::string chat_error_;
  std::optional<GrammarCompiler> compiler_;
  std::vector<Token> past_tags_;
  mutable std::mutex large_prompts_;
};

}  // namespace hone
