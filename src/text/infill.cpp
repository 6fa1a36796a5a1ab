#include "text/infill.h"

#include <nlohmann/json.hpp>

#include "base/numbers.h"
#include "text/chat.h"

namespace hone {
namespace {

void extend(std::vector<Token>& tokens, std::span<const Token> more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

// As llama-server writes them, which is what editors' plugins were tuned with.
std::vector<Token> other_files(std::span<const Infill::File> files, const InfillTokens& marks,
                               const Tokenizer& tokenizer) {
  std::vector<Token> tokens;
  const auto add = [&](std::optional<Token> mark, const std::string& text) {
    if (mark) tokens.push_back(*mark);
    extend(tokens, tokenizer.encode_as_text(text));
  };
  if (marks.repository) add(marks.repository, "myproject\n");
  for (const Infill::File& file : files) {
    add(marks.separator, marks.separator ? file.name + '\n' : "\n\n--- snippet ---\n\n");
    add({}, file.text);
  }
  if (marks.separator) add(marks.separator, "filename\n");
  return tokens;
}

// It cuts in large pieces, so that the next few keystrokes leave the same start, and find it cached.
void keep_end(std::vector<Token>& tokens, int most) {
  const auto size = static_cast<int>(tokens.size());
  if (size > most) tokens.erase(tokens.begin(), tokens.begin() + std::min(size, round_up(size - most, most / 8 + 1)));
}

}  // namespace

std::optional<InfillTokens> find_infill_tokens(const nlohmann::json& metadata, const Tokenizer& tokenizer) {
  using Names = std::vector<std::string_view>;
  const auto find = [&](const Names& keys, const Names& spellings) -> std::optional<Token> {
    for (const std::string_view key : keys) {
      const nlohmann::json token = metadata.value("tokenizer.ggml." + std::string(key) + "_token_id", nlohmann::json());
      if (token.is_number_integer() && token >= 0 && token < tokenizer.size()) return token.get<Token>();
    }
    for (const std::string_view spelling : spellings) {
      if (const auto token = tokenizer.find(spelling)) return token;
    }
    return std::nullopt;
  };
  const auto prefix = find({"fim_pre", "prefix"}, Names(kInfillPrefixes.begin(), kInfillPrefixes.end()));
  const auto suffix = find({"fim_suf", "suffix"}, {"<|fim_suffix|>", "<fim_suffix>", "<｜fim▁hole｜>", "▁<SUF>"});
  const auto middle = find({"fim_mid", "middle"}, {"<|fim_middle|>", "<fim_middle>", "<｜fim▁end｜>", "▁<MID>"});
  if (!prefix || !suffix || !middle) return std::nullopt;
  InfillTokens marks{*prefix, *suffix, *middle, find({"fim_rep"}, {"<|repo_name|>", "<repo_name>", "<reponame>"}),
                     find({"fim_sep"}, {"<|file_sep|>", "<file_sep>", "<|file_separator|>"})};
  for (const auto& end : {prefix, suffix, middle, marks.repository, marks.separator,
                          find({"fim_pad"}, {"<|fim_pad|>", "<fim_pad>"}), find({}, {"▁<EOT>"})}) {
    if (end) marks.ends.push_back(*end);
  }
  return marks;
}

Prompt infill_prompt(const Infill& infill, const InfillTokens& marks, const Tokenizer& tokenizer, int room) {
  constexpr int kMarks = 4;  // with the start token
  std::vector<Token> others = infill.files ? other_files(*infill.files, marks, tokenizer) : std::vector<Token>();
  std::vector<Token> prefix = tokenizer.encode_as_text(infill.prefix);
  std::vector<Token> suffix = tokenizer.encode_as_text(infill.suffix);
  if (infill.truncate) {
    const auto left = [&](size_t taken) {
      return static_cast<int>(std::max<int64_t>(room - kMarks - static_cast<int64_t>(taken), 0));
    };
    suffix.resize(std::min<size_t>(suffix.size(), std::max(left(0) / 4, left(prefix.size()))));
    keep_end(prefix, left(suffix.size()));
    keep_end(others, left(suffix.size() + prefix.size()));
  }

  Prompt prompt{.tokens = tokenizer.with_start({})};
  extend(prompt.tokens, others);
  prompt.tokens.push_back(marks.prefix);
  // Typing changes only the last line, and the break before it, which may share a token with its indentation. A model
  // that cannot rewind its state takes a snapshot there.
  const auto last_break = std::ranges::find_if(prefix.rbegin(), prefix.rend(), [&](Token token) {
    return tokenizer.bytes(token).find('\n') != std::string_view::npos;
  });
  const auto settled = std::max<ptrdiff_t>(prefix.rend() - last_break - 1, 0);
  prompt.message_starts = {static_cast<int>(std::ssize(prompt.tokens) + settled)};
  extend(prompt.tokens, prefix);
  prompt.tokens.push_back(marks.suffix);
  extend(prompt.tokens, suffix);
  prompt.tokens.push_back(marks.middle);
  return prompt;
}

}  // namespace hone
