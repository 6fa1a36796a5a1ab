#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace hone {

using Token = int32_t;

constexpr int kDefaultMaxTokens = 32768;

enum class SamplerStage { penalties, dry, top_n_sigma, top_k, typical_p, top_p, min_p, xtc, temperature, adaptive_p };

// An unset field takes the model's own default.
struct Sampling {
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<uint64_t> seed;  // unset: a random one
  std::map<Token, float> logit_bias;
  std::optional<int> repeat_last_n;  // the latest tokens that `repetition_penalty` covers. 0: none. -1: all

  // The rest are llama.cpp's samplers, under its names and with its defaults.
  std::optional<float> typical_p;
  std::optional<float> top_n_sigma;
  std::optional<float> xtc_probability;
  std::optional<float> xtc_threshold;
  std::optional<float> dynatemp_range;
  std::optional<float> dynatemp_exponent;
  std::optional<float> dry_multiplier;
  std::optional<float> dry_base;
  std::optional<int> dry_allowed_length;
  std::optional<int> dry_penalty_last_n;
  std::optional<std::vector<std::string>> dry_sequence_breakers;
  std::optional<int> mirostat;
  std::optional<float> mirostat_tau;
  std::optional<float> mirostat_eta;
  std::optional<float> adaptive_target;
  std::optional<float> adaptive_decay;
  std::optional<std::vector<SamplerStage>> samplers;  // which of them run, in order
  std::map<std::string, float> text_bias;             // as `logit_bias`, for each token of a text
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // a JSON object
};

enum class Role { system, user, assistant, tool };

struct Image {
  std::shared_ptr<const std::string> file;  // the bytes of a PNG, JPEG, WebP or GIF
  size_t position = 0;                      // bytes of its message's content that come before it
};

struct Message {
  Role role = Role::user;
  std::string content;
  std::string reasoning;             // assistant
  std::vector<ToolCall> tool_calls;  // assistant
  std::string tool_call_id;          // tool
  std::vector<Image> images;         // user and tool; in the order of their positions
};

struct Tool {
  std::string name;
  std::string description;
  std::string parameters;  // a JSON schema
  bool strict = false;     // refuse a schema that cannot be enforced, sooner than relax it
  bool deferred = false;   // callable, but left out of the prompt's list: a message describes it
};

struct ToolChoice {
  enum class Mode { automatic, none, required };
  Mode mode = Mode::automatic;
  std::string name;  // with `required`: this tool alone
  bool parallel = true;
};

struct Conversation {
  std::vector<Message> messages;  // if the last is the assistant's, and has no calls, the reply continues it
  std::vector<Tool> tools;
  ToolChoice tool_choice;
  std::optional<bool> reasoning;         // unset: the template's default
  std::optional<int> reasoning_budget;   // tokens
  std::string template_arguments;        // a JSON object of further variables for the template, or empty
  std::string reasoning_budget_message;  // ends reasoning that has spent its budget
  std::optional<bool> continues;         // false: a last message of the assistant's is whole, and a new one follows
  bool opens_reply = true;               // false: the prompt ends with the last message, and has no header after it
};

// Fill in the middle: the reply is what belongs between the prefix and the suffix.
struct Infill {
  struct File {
    std::string name;
    std::string text;
  };
  std::string prefix;
  std::string suffix;
  std::optional<std::vector<File>> files;  // the rest of the project. Set, even if empty: a project's form of prompt
  bool truncate = false;                   // sooner than refuse it, drop what is furthest from the middle
};

struct Request {
  std::variant<std::string, std::vector<Token>, Conversation, Infill> prompt;
  Sampling sampling;
  std::optional<int> max_tokens;  // unset: kDefaultMaxTokens. The end of the context also ends a reply
  std::vector<std::string> stop;  // matched in the answer's text, never in reasoning or calls
  bool ignore_eos = false;
  std::optional<int> logprobs;  // report each token's log-probability, and this many alternatives
  std::string json_schema;      // the answer must satisfy it, unless empty
  // Marks the state that this request adds to the cache, for Engine::forget. It does not limit sharing.
  std::string cache_tag;
  std::string grammar;                   // in GBNF. The answer must match it, unless empty
  bool logprobs_after_sampling = false;  // report them as the sampling options leave them
  bool show_control_tokens = false;
};

}  // namespace hone
