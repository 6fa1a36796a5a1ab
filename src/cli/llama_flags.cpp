#include "cli/llama_flags.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/files.h"
#include "base/folders.h"
#include "base/variables.h"
#include "base/worker.h"
#include "text/characters.h"
#include "text/sampling_options.h"

namespace hone {
namespace {

using Fate = LlamaFlag::Fate;

// Hone's keys, each with its value.
using OwnFlags = std::vector<std::pair<std::string, std::string>>;
using Converter = OwnFlags (*)(const std::string& value);

OwnFlags each_as(const std::string& key, const std::vector<std::string>& values) {
  OwnFlags all;
  for (const std::string& value : values) all.emplace_back(key, value);
  return all;
}

std::string one_of(std::string_view value,
                   std::initializer_list<std::pair<std::string_view, std::string_view>> meanings) {
  std::vector<std::string_view> words;
  for (const auto& [word, meaning] : meanings) {
    if (word == lower_without_spaces(value)) return std::string(meaning);
    words.push_back(word);
  }
  fail("expected one of {}", fmt::join(words, ", "));
}

// Each goes to the nearest that is no coarser.
std::string own_cache_type(const std::string& type) {
  return one_of(type, {{"f32", "f32"},
                       {"f16", "f16"},
                       {"bf16", "f16"},
                       {"f8_e4m3", "q8"},
                       {"q8_0", "q8"},
                       {"q5_1", "q8"},
                       {"q5_0", "q8"},
                       {"q4_1", "q4"},
                       {"q4_0", "q4"},
                       {"iq4_nl", "q4"}});
}

OwnFlags convert_devices(const std::string& list) {
  std::vector<std::string> devices = split(lower_without_spaces(list), ',');
  for (std::string& device : devices) {
    const size_t digits = device.find_first_of("0123456789");
    if (device.starts_with("rocm") || device.starts_with("sycl"))
      fail("Hone reaches that card through Vulkan; give --device vulkan");
    if (digits != std::string::npos && device.find_first_of(":=") == std::string::npos) device.insert(digits, ":");
    if (device.starts_with("mtl")) device = "metal";
    if (device == "none") device = "cpu";
  }
  return {{"device", fmt::format("{}", fmt::join(devices, ","))}};
}

OwnFlags any_of_keys(const std::vector<std::string>& keys) {
  OwnFlags all = each_as("other-api-key", keys);
  if (!keys.empty()) all.emplace_back("api-key", keys[0]);
  return all;
}

OwnFlags convert_key_file(const std::string& path) {
  std::vector<std::string> keys;
  for (const std::string& line : split(plain_text(read_file(expand_home(path))), '\n')) {
    if (!trim(line).empty() && !trim(line).starts_with('#')) keys.emplace_back(trim(line));
  }
  if (keys.empty()) fail("the file has no key");
  return any_of_keys(keys);
}

OwnFlags convert_letters(const std::string& letters) {
  std::string names;
  for (const SamplerStage stage : samplers_lettered(letters)) names.append(name_of(stage)) += ';';
  return {{"samplers", names}};
}

OwnFlags convert_host(const std::string& host) {
  if (contains(host, ",") || host.ends_with(".sock"))
    fail("Hone listens on one IP address; give one, or 0.0.0.0 for all");
  return {{"host", host}};
}

OwnFlags convert_pooling(const std::string& type) {
  if (type == "none") fail("Hone gives no embedding for each token; leave it out for the model's own pooling");
  return {{"override-kv",
           ".pooling_type=int:" + one_of(type, {{"mean", "1"}, {"cls", "2"}, {"last", "3"}, {"rank", "4"}})}};
}

OwnFlags convert_verbosity(const std::string& level) {
  constexpr const char* kLevels[] = {"off", "error", "warning", "info", "debug"};
  return {{"log-level", kLevels[std::min(parse_number(level, 0), 4)]}};
}

OwnFlags convert_adapters(const std::string& list) {
  std::error_code ignored;
  return each_as("lora", exists(expand_home(list), ignored) ? std::vector{list} : split(list, ','));
}

OwnFlags as_variable(const char* name, const std::string& value) {
  set_variable(name, value);
  return {};
}

// For the flags whose values Hone's own would not take as they are.
const std::map<std::string, Converter>& converters() {
  using Text = const std::string&;
  static const std::map<std::string, Converter> all{
      {"api-key-file", convert_key_file},
      {"cache-type-k", [](Text type) -> OwnFlags { return {{"cache-type-k", own_cache_type(type)}}; }},
      {"cache-type-v", [](Text type) -> OwnFlags { return {{"cache-type-v", own_cache_type(type)}}; }},
      {"cors-origins", [](Text list) { return each_as("allow-origin", split(lower_without_spaces(list), ',')); }},
      {"device", convert_devices},
      {"draft",
       [](Text name) {
         return name.find_first_not_of("0123456789") == std::string::npos ? OwnFlags() : OwnFlags{{"draft", name}};
       }},
      {"hf-token", [](Text token) { return as_variable("HF_TOKEN", token); }},
      {"host", convert_host},
      {"log-verbosity", convert_verbosity},
      {"lora", convert_adapters},
      {"models-max",
       [](Text count) -> OwnFlags { return {{"max-models", count == "0" ? std::to_string(INT_MAX) : count}}; }},
      {"n-gpu-layers", [](Text count) { return count == "0" ? OwnFlags{{"device", "cpu"}} : OwnFlags(); }},
      {"offline", [](Text) { return as_variable("HF_HUB_OFFLINE", "1"); }},
      {"pooling", convert_pooling},
      {"rope-freq-scale",
       [](Text scale) -> OwnFlags { return {{"rope-scale", fmt::to_string(1 / parse_number(scale, 1e-3, 1.0))}}; }},
      {"sampling-seq", convert_letters},
      {"sleep-idle-seconds",
       [](Text seconds) -> OwnFlags { return {{"unload-after", seconds == "-1" ? "0" : seconds}}; }},
      {"spec-type", [](Text types) { return types == "none" ? OwnFlags{{"speculate", "off"}} : OwnFlags(); }},
  };
  return all;
}

std::string with_escapes_read(std::string_view text) {
  constexpr std::string_view kLetters = "nrt'\"\\";
  constexpr std::string_view kMeanings = "\n\r\t'\"\\";
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t known =
        text[at] == '\\' && at + 1 < text.size() ? kLetters.find(text[at + 1]) : std::string_view::npos;
    plain += known == std::string_view::npos ? text[at] : kMeanings[known];
    if (known != std::string_view::npos) ++at;
  }
  return plain;
}

class LlamaFlagReader {
 public:
  LlamaFlagReader(const Arguments& own, bool as_llama_server) : own_(own), as_llama_server_(as_llama_server) {}

  LlamaFlags read(std::vector<std::string>& words) && {
    for (const LlamaFlag& flag : llama_flags()) {
      for (const std::string& name : flag.variables) read_variable(flag, name);
    }
    std::vector<Given> from_variables = std::exchange(given_, {});
    const auto names_model = [](const Given& given) { return given.key == "MODEL" || given.key.starts_with("hf-"); };
    for (std::span<const std::string> rest = words; !rest.empty();) rest = read_word(rest);
    if (std::ranges::any_of(given_, [](const Given& given) { return given.key == "MODEL" || given.key == "hf-repo"; }))
      std::erase_if(from_variables, names_model);
    given_ = layered(std::move(from_variables), given_);
    combine();
    words = std::move(left_);
    return {std::move(given_), std::move(notes_)};
  }

 private:
  // A switch's variable says true or false. Its NO_ form only needs to be set.
  void read_variable(const LlamaFlag& flag, const std::string& name) {
    const std::optional<std::string> value = variable(name.c_str());
    const std::string opposite = replaced(name, "LLAMA_ARG_NO_", "LLAMA_ARG_");
    if (value && (!flag.values.empty() || parse_switch(*value) != false)) {
      // Hone reads the hub's token itself.
      if (name != "HF_TOKEN") take(flag, name, flag.values.empty() ? "" : *value, /*from_variable=*/true);
    } else if (opposite != name && parse_switch(variable(opposite.c_str()).value_or("")) == false) {
      take(flag, opposite, "", /*from_variable=*/true);
    }
  }

  // Returns the words after those that it has used.
  std::span<const std::string> read_word(std::span<const std::string> words) {
    const std::string& word = words[0];
    const auto leave = [&](size_t count) {
      left_.insert(left_.end(), words.begin(), words.begin() + static_cast<ptrdiff_t>(std::min(count, words.size())));
      return words.subspan(std::min(count, words.size()));
    };
    if (word == "--") return leave(words.size());
    if (word.size() < 2 || word[0] != '-') return leave(1);

    const size_t equals = word.starts_with("--") ? word.find('=') : std::string::npos;
    const std::string name = replaced(word.substr(0, equals), "_", "-");
    const LlamaFlag* flag = find_llama_flag(name);
    if (flag == nullptr) {
      const Arguments::Argument* own = name.starts_with("--") ? own_.find(name.substr(2)) : nullptr;
      if (own == nullptr) fail("{} is no flag of Hone's or of llama-server's", name);
      return leave(own->values == Arguments::Argument::Count::none || equals != std::string::npos ? 1 : 2);
    }

    size_t count = equals == std::string::npos ? flag->values.size() : 0;
    if (count == 1 && flag->values[0][0] == '[' &&
        (words.size() < 2 || !(parse_switch(words[1]) || words[1] == "auto")))
      count = 0;
    if (count >= words.size() && flag->fate != Fate::refused) fail("{} needs a value", name);
    count = std::min(count, words.size() - 1);
    take(*flag, name, equals != std::string::npos ? word.substr(equals + 1) : count > 0 ? words[1] : "");
    return words.subspan(1 + count);
  }

  void take(const LlamaFlag& flag, const std::string& origin, const std::string& value, bool from_variable = false) {
    const auto is_value = [&](const std::string& idle) {
      return value == idle ||
             (value.starts_with(idle + '.') && value.find_first_not_of('0', idle.size() + 1) == std::string::npos);
    };
    if (std::ranges::any_of(flag.idle_values, is_value)) return;
    const std::string reason = replaced(flag.reason, "`", "");
    if (flag.fate == Fate::refused) fail("{} is not supported: {}", origin, reason);

    OwnFlags own;
    try {
      own = convert(flag, value);
    } catch (const Error& error) {
      fail("{} '{}': {}", origin, value, error.what());
    }
    if (flag.fate == Fate::accepted && own.empty()) {
      notes_.push_back(fmt::format("{} is not needed: {}", origin, reason));
    } else if (from_variable) {
      notes_.push_back(fmt::format("{} is taken as {}", origin, flag.names.back()));
    }
    for (auto& [key, text] : own) {
      const Arguments::Argument* argument = own_.find(key);
      if (key == "word") {
        left_.push_back(text);
      } else {
        given_.push_back({argument != nullptr ? argument->key() : key, std::move(text), origin});
      }
    }
  }

  [[nodiscard]] OwnFlags convert(const LlamaFlag& flag, const std::string& value) const {
    if (as_llama_server_ && flag.key() == "api-key") return any_of_keys(split(value, ','));
    if (as_llama_server_ && flag.key() == "alias") return {{"alias", value.substr(0, value.find(','))}};
    if (const auto found = converters().find(flag.key()); found != converters().end()) return found->second(value);
    OwnFlags own;
    for (const std::string& target : flag.targets) {
      const size_t equals = target.find('=');
      if (target[0] == '.') {
        own.emplace_back("override-kv", fmt::format("{}=float:{}", target, value));
      } else {
        own.emplace_back(target.substr(0, equals), equals == std::string::npos ? value : target.substr(equals + 1));
      }
    }
    return own;
  }

  // Removes all that have the key, and returns the last.
  std::optional<Given> extract(std::string_view key) {
    std::optional<Given> last;
    for (const Given& given : given_) {
      if (given.key == key) last = given;
    }
    std::erase_if(given_, [&](const Given& given) { return given.key == key; });
    return last;
  }

  // The flags that mean something only together.
  void combine() {
    const std::optional<Given> file = extract("hf-file");
    if (std::optional<Given> repository = extract("hf-repo")) {
      if (file)
        repository->value = fmt::format("{}:{}", repository->value.substr(0, repository->value.find(':')), file->value);
      given_.push_back({"MODEL", repository->value, repository->origin});
    } else if (file) {
      fail("{} needs --hf-repo", file->origin);
    }

    constexpr std::array<std::string_view, 4> kFineToCoarse{"f32", "f16", "q8", "q4"};
    const std::array types{extract("cache-type-k"), extract("cache-type-v")};
    const auto* finest = std::ranges::find_if(kFineToCoarse, [&](std::string_view type) {
      return std::ranges::any_of(types,
                                 [&](const std::optional<Given>& given) { return given && given->value == type; });
    });
    if (finest != kFineToCoarse.end()) given_.push_back({"kv", std::string(*finest), "--kv"});

    if (extract("no-escape")) return;
    for (Given& given : given_) {
      if (given.key == "stop" || given.key == "dry-sequence-breaker") given.value = with_escapes_read(given.value);
    }
  }

  const Arguments& own_;
  bool as_llama_server_;
  std::vector<Given> given_;
  std::vector<std::string> notes_;
  std::vector<std::string> left_;
};

}  // namespace

LlamaFlags read_llama_flags(std::vector<std::string>& words, const Arguments& own, bool as_llama_server) {
  return LlamaFlagReader(own, as_llama_server).read(words);
}

std::string own_name_of_llama_flag(const std::string& name) {
  const LlamaFlag* flag = find_llama_flag("--" + name);
  return flag != nullptr && flag->targets.size() == 1 && !converters().contains(flag->key()) ? flag->targets[0] : "";
}

}  // namespace hone
