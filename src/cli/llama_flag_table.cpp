#include "cli/llama_flag_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "text/characters.h"

namespace hone {
namespace {

using Fate = LlamaFlag::Fate;

constexpr std::pair<std::string_view, std::string_view> kLlamaFlagFiles[] = {
#include "llama_flags.inc"
};

LlamaFlag read_row(std::string_view row, LlamaFlag flag) {
  if (const size_t bar = row.find(" | "); bar != std::string_view::npos) {
    flag.note = row.substr(bar + 3);
    row = row.substr(0, bar);
  }
  bool after_arrow = false;
  for (const std::string& word : split(row, ' ')) {
    if (word == "->") {
      after_arrow = true;
    } else if (after_arrow) {
      flag.targets.push_back(word);
    } else if (word[0] == '$') {
      flag.variables.push_back(word[1] == '$' ? word.substr(2) : "LLAMA_ARG_" + word.substr(1));
    } else if (word[0] == '~') {
      flag.idle_values = split(word.substr(1), ',');
    } else {
      (word[0] == '-' ? flag.names : flag.values).push_back(word);
    }
  }
  if (flag.targets.empty() && flag.fate == Fate::honoured) flag.targets = {flag.key()};
  return flag;
}

std::vector<LlamaFlag> read_table() {
  std::vector<LlamaFlag> flags;
  LlamaFlag group;
  for (const std::string& line : split(plain_text(kLlamaFlagFiles[0].second), '\n')) {
    if (line[0] == ' ') {
      flags.push_back(read_row(line, group));
    } else if (line[0] != '#') {
      group.fate = line.starts_with("refused")    ? Fate::refused
                   : line.starts_with("accepted") ? Fate::accepted
                                                  : Fate::honoured;
      group.reason = group.fate == Fate::honoured ? "" : line.substr(line.find(' ') + 1);
    }
  }
  return flags;
}

std::string in_code(const std::vector<std::string>& words) {
  return words.empty() ? "" : fmt::format("`{}`", fmt::join(words, "`, `"));
}

std::string in_hones_terms(const LlamaFlag& flag) {
  if (!flag.note.empty()) return flag.note;
  std::vector<std::string> words;
  words.reserve(flag.targets.size());
  for (const std::string& target : flag.targets)
    words.push_back(target.starts_with("MODEL=") ? target.substr(6) : "--" + replaced(target, "=", " "));
  return std::ranges::count(flag.names, words[0]) > 0 ? "The same" : fmt::format("`{}`", fmt::join(words, " "));
}

// A row for each group.
std::string groups_of(Fate fate) {
  std::string rows;
  const std::vector<LlamaFlag>& flags = llama_flags();
  for (auto flag = flags.begin(); flag != flags.end();) {
    const LlamaFlag& first = *flag;
    std::vector<std::string> names;
    std::vector<std::string> variables;
    for (; flag != flags.end() && flag->reason == first.reason; ++flag) {
      names.insert(names.end(), flag->names.begin(), flag->names.end());
      variables.insert(variables.end(), flag->variables.begin(), flag->variables.end());
    }
    std::string reason = first.reason;
    if (first.fate != fate) continue;
    reason[0] = static_cast<char>(std::toupper(reason[0]));
    rows += fmt::format("| {} | {} | {} |\n", in_code(names), in_code(variables), reason);
  }
  return rows;
}

}  // namespace

const std::vector<LlamaFlag>& llama_flags() {
  static const std::vector<LlamaFlag> flags = read_table();
  return flags;
}

const LlamaFlag* find_llama_flag(std::string_view name) {
  const auto found = std::ranges::find_if(
      llama_flags(), [&](const LlamaFlag& flag) { return std::ranges::count(flag.names, name) > 0; });
  return found == llama_flags().end() ? nullptr : &*found;
}

std::string llama_flags_page() {
  std::string honoured;
  for (const LlamaFlag& flag : llama_flags()) {
    if (flag.fate == Fate::honoured)
      honoured += fmt::format("| {} | {} | {} |\n", in_code(flag.names), in_code(flag.variables), in_hones_terms(flag));
  }
  return fmt::format(R"(# llama-server's flags

What `hone serve` does with each flag and variable of llama-server. `hone generate flags` writes this page from the
table that the server obeys. [Switching](switching.md) has the rest.

## Honoured

| Flag | Variable | In Hone |
|---|---|---|
{}
## Accepted

Each gets a line in the log.

| Flags | Variables | Why they are not needed |
|---|---|---|
{}
## Refused

| Flags | Variables | What to do instead |
|---|---|---|
{})",
                     honoured, groups_of(Fate::accepted), groups_of(Fate::refused));
}

}  // namespace hone
