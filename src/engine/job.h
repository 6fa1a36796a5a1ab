#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "engine/vision/sequence_images.h"
#include "hone/events.h"
#include "hone/request.h"

namespace hone {

// Restricts what a sequence may say next. Called on the step loop's thread.
class Constraint {
 public:
  virtual ~Constraint() = default;
  // Sets the logits of forbidden tokens to minus infinity.
  virtual void restrict(std::span<float> logits) = 0;
  virtual void accept(Token token) = 0;
};

// A request, as the step loop sees it: tokens in, tokens out.
struct Job {
  std::vector<Token> prompt;
  std::vector<int> message_starts;  // ascending positions; the last is where the reply's own header starts
  int preamble = 0;                 // tokens of system text and tools, which other sessions may share
  Sampling sampling;                // every field set
  int max_tokens = 0;               // the prompt and these fit the context
  std::vector<Token> stop_tokens;
  std::optional<int> logprobs;
  std::unique_ptr<Constraint> constraint;  // or null
  SequenceImages images;
  bool logprobs_after_sampling = false;
  std::function<std::string_view(Token)> spelling;  // for DRY's sequence breakers; may be empty
};

// What comes back: Admitted, a Sampled for each token (a stop token too), then Ended.
namespace update {

struct Admitted {
  int cached_tokens = 0;
  double seconds = 0;  // since the job was submitted
  std::optional<MissCause> miss;
};
struct Sampled {
  Token token = 0;
  float logprob = 0;  // these two only if the job asked
  std::vector<std::pair<Token, float>> top;
  double seconds = 0;
  int drafted = 0;  // these two count all of the job's drafts so far
  int accepted = 0;
};
enum class Ended { stop_token, length, cancelled };

}  // namespace update

using Update = std::variant<update::Admitted, update::Sampled, update::Ended>;

}  // namespace hone
