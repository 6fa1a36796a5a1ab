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
  std::optional<bool> reasoning;        // unset: the template's default
  std::optional<int> reasoning_budget;  // tokens
  std::string template_arguments;       // a JSON object of further variables for the template, or empty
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
};

}  // namespace hone
