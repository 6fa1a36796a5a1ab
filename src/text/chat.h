#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hone/request.h"
#include "text/reply_format.h"
#include "text/text_settings.h"
#include "text/written_calls.h"

namespace hone {

struct Prompt {
  std::vector<Token> tokens;
  std::vector<int> message_starts;  // as in Job
  int preamble = 0;
  ReplyStart start = ReplyStart::answer;
  std::optional<int> reasoning_budget;
  std::string answer_so_far;  // the last message, if the reply continues it
  std::vector<int> tiles;     // where the tokens of each tile of each image start
  std::string text;           // as the template wrote it, escaped. Only a conversation has one
};

// How a model with a vision tower writes images.
struct ImageStyle {
  struct Tiles {
    std::vector<std::string> texts;  // before each, and after the last
    int tokens = 0;                  // of one
  };

  Token placeholder = 0;                        // stands in a tile's places
  std::function<Tiles(const Image&)> describe;  // called in the order of the prompt
};

// A model's chat template, and what trying it out has shown of the model's format. Safe from any number of threads.
class Chat {
 public:
  // Throws if there is no template, or it cannot render even one user message.
  // `image_marker` is what the model's own template writes for an image.
  explicit Chat(const TextSettings& settings, std::string image_marker = {});
  ~Chat();

  // The tokens depend on the conversation alone, on the date if the template prints it, and on `written_calls`.
  // `context` is as for Tokenizer::encode.
  [[nodiscard]] Prompt prompt(const Conversation& conversation, std::optional<int> context = {},
                              const ImageStyle& images = {}) const;
  [[nodiscard]] const ReplyFormat& reply_format() const;
  [[nodiscard]] bool lists_tools() const;
  // Where replies with calls are to be remembered. Null if the template has a form for calls.
  [[nodiscard]] WrittenCalls* written_calls() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hone
