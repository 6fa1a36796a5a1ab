#pragma once

#include <string>
#include <vector>

// llama_flags.txt, which explains its own form.
namespace hone {

struct LlamaFlag {
  enum class Fate { honoured, accepted, refused };

  Fate fate = Fate::honoured;
  std::string reason;  // its group's
  std::vector<std::string> names;
  std::vector<std::string> values;
  std::vector<std::string> variables;  // in full
  std::vector<std::string> idle_values;
  std::vector<std::string> targets;
  std::string note;

  [[nodiscard]] std::string key() const { return names.back().substr(2); }
};

const std::vector<LlamaFlag>& llama_flags();

// Null if llama-server has no flag that is spelled so.
const LlamaFlag* find_llama_flag(std::string_view name);

// The table in Markdown.
std::string llama_flags_page();

}  // namespace hone
