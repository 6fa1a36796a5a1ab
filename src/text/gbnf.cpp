#include "text/gbnf.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "base/numbers.h"
#include "hone/error.h"
#include "text/characters.h"

namespace hone {
namespace {

constexpr size_t kMaxGbnfBytes = 256 * kKiB;
constexpr int kMaxGbnfDepth = 64;
constexpr uint32_t kMaxRepetitions = 2000;  // as in llama.cpp, where a higher upper bound is none

// GBNF has no lexer, and llguidance's never gives back what it has read. So each terminal here is one character, which
// no lexer can misread. A grammar with no recursion and no tokens becomes a single terminal, which is much faster.
class GbnfReader {
 public:
  GbnfReader(std::string_view text, const Tokenizer& tokenizer) : text_(text), rest_(text), tokenizer_(tokenizer) {}

  std::string translate() {
    number_of("root");
    for (skip(true); !rest_.empty(); skip(true)) read_rule();
    for (const auto& [name, number] : numbers_) {
      if (rules_[number].body.empty())
        throw InvalidRequest("grammar", fmt::format("the grammar has no rule named {}", name.substr(0, 64)));
    }

    const char* prefix = has_tokens_ || is_recursive() ? "g" : "G";
    std::string lark = fmt::format("answer: {}0\n", prefix);
    for (size_t number = 0; number < rules_.size(); ++number)
      lark += fmt::format("{}{}: {}\n", prefix, number, replaced(rules_[number].body, "@", prefix));
    return lark;
  }

 private:
  struct Rule {
    std::string body;  // in Lark, with "@" before the number of another rule
    std::set<size_t> uses;
  };

  [[noreturn]] void refuse(std::string_view expected) const {
    const auto line = std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n') + 1;
    throw InvalidRequest("grammar", fmt::format("the grammar is not GBNF: line {} needs {}", line, expected));
  }

  bool take(std::string_view word) {
    const bool found = rest_.starts_with(word);
    if (found) rest_.remove_prefix(word.size());
    return found;
  }

  void expect(std::string_view word) {
    if (!take(word)) refuse(word);
  }

  std::string_view take_count(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // Spaces and comments.
  void skip(bool lines) {
    while ((rest_ = trim_start(rest_, lines ? kWhitespace : " \t")).starts_with('#'))
      take_count(rest_.find_first_of("\r\n"));
  }

  std::string_view take_name() {
    return take_count(rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"));
  }

  size_t number_of(std::string_view name) {
    const auto [entry, is_new] = numbers_.emplace(name, rules_.size());
    if (is_new) rules_.emplace_back();
    return entry->second;
  }

  void read_rule() {
    const std::string_view name = take_name();
    if (name.empty()) refuse("a rule's name");
    const size_t number = number_of(name);
    skip(false);
    expect("::=");
    skip(true);
    std::string body = choices(0);
    rules_[number] = {std::move(body), std::exchange(uses_, {})};
    if (!rest_.empty() && !take("\r") && !take("\n")) refuse("the end of its rule");
  }

  // Within parentheses, a rule goes on over lines.
  std::string choices(int depth) {
    if (depth > kMaxGbnfDepth) refuse(fmt::format("at most {} levels of parentheses", kMaxGbnfDepth));
    std::string all = sequence(depth);
    while (take("|")) {
      skip(true);
      all += " | " + sequence(depth);
    }
    return all;
  }

  std::string sequence(int depth) {
    std::vector<std::string> items;
    for (std::string one; !(one = item(depth)).empty();) {
      int repeated = 0;
      for (std::string times; skip(depth > 0), !(times = repetition()).empty();) {
        if (++repeated > 2) refuse("fewer repetitions in a row");
        one = times == "{0,0}" ? R"("")" : fmt::format("({}){}", one, times);
      }
      items.push_back(std::move(one));
    }
    return items.empty() ? R"("")" : fmt::format("{}", fmt::join(items, " "));
  }

  // Empty if none begins here.
  std::string item(int depth) {
    if (take("\"")) return literal();
    if (take("[")) return character_class();
    if (take(".")) return "/(?s:.)/";
    if (take("<")) return tokens("");
    if (take("!<")) return tokens("^");
    if (take("(")) {
      skip(true);
      const std::string inside = choices(depth + 1);
      expect(")");
      return '(' + inside + ')';
    }
    const std::string_view name = take_name();
    return name.empty() ? "" : fmt::format("@{}", *uses_.insert(number_of(name)).first);
  }

  std::string repetition() {
    if (rest_.find_first_of("*+?") == 0) return std::string(take_count(1));
    if (!take("{")) return "";
    const auto count = [this](uint32_t limit) {
      skip(true);
      const uint32_t value = number(take_count(rest_.find_first_not_of("0123456789")), 10, limit);
      skip(true);
      return value;
    };
    const uint32_t least = count(kMaxRepetitions);
    const bool range = take(",");
    skip(true);
    if (range && take("}")) return fmt::format("{{{},}}", least);
    const uint32_t most = range ? count(UINT32_MAX) : least;
    expect("}");
    if (most > kMaxRepetitions) return fmt::format("{{{},}}", least);
    return fmt::format("{{{},{}}}", least, std::max(least, most));
  }

  [[nodiscard]] uint32_t number(std::string_view digits, int base, uint32_t most) const {
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (error != std::errc() || end != digits.data() + digits.size() || value > most)
      refuse(fmt::format("a number of at most {}", most));
    return value;
  }

  // As a regular expression spells it.
  std::string character() {
    const auto spelled = [](uint32_t code) { return fmt::format("\\x{{{:x}}}", code); };
    if (rest_.empty()) refuse("the end of its string or its class of characters");
    if (!take("\\")) {
      const std::string_view bytes = take_count(sequence_length(rest_[0]));
      return bytes.size() == 1 ? spelled(static_cast<uint8_t>(bytes[0])) : std::string(bytes);
    }
    for (const auto& [letter, digits] : {std::pair{"x", 2}, {"u", 4}, {"U", 8}}) {
      if (take(letter)) return spelled(number(take_count(digits), 16, 0x10FFFF));
    }
    constexpr std::string_view kLetters = "tnr\\\"[]-";
    constexpr std::string_view kMeanings = "\t\n\r\\\"[]-";
    const size_t known = rest_.empty() ? std::string_view::npos : kLetters.find(take_count(1));
    if (known == std::string_view::npos) refuse("a known escape after its backslash");
    return spelled(kMeanings[known]);
  }

  std::string literal() {
    std::string characters;
    while (!take("\"")) characters += fmt::format(" /{}/", character());
    return characters.empty() ? R"("")" : '(' + characters + ')';
  }

  std::string character_class() {
    const bool negated = take("^");
    std::string members;
    while (!take("]")) {
      members += character();
      if (!rest_.starts_with("-]") && take("-")) members += '-' + character();
    }
    if (members.empty()) return negated ? "/(?s:.)/" : R"("")";
    return fmt::format("/[{}{}]/", negated ? "^" : "", members);
  }

  // <[5,10-12]>, or one token by its spelling.
  std::string tokens(std::string_view negation) {
    has_tokens_ = true;
    const std::string_view inside = take_count(rest_.find('>'));
    expect(">");
    if (inside.starts_with('[') && inside.ends_with(']')) {
      const std::string_view ranges = inside.substr(1, inside.size() - 2);
      if (ranges.find_first_not_of("0123456789,- ") != std::string_view::npos) refuse("numbers of tokens");
      return fmt::format("<[{}{}]>", negation, replaced(ranges, " ", ""));
    }
    const std::optional<Token> token = tokenizer_.find(fmt::format("<{}>", inside));
    if (!token) refuse("a token that this model has");
    return fmt::format("<[{}{}]>", negation, *token);
  }

  // Rules that use none are taken away in turn. Any that remain lie on a cycle, or lead to one.
  [[nodiscard]] bool is_recursive() const {
    std::vector<std::vector<size_t>> users(rules_.size());
    std::vector<size_t> awaited;
    std::vector<size_t> free;
    for (const Rule& rule : rules_) {
      for (const size_t used : rule.uses) users[used].push_back(awaited.size());
      if (rule.uses.empty()) free.push_back(awaited.size());
      awaited.push_back(rule.uses.size());
    }
    for (size_t next = 0; next < free.size(); ++next) {
      for (const size_t user : users[free[next]]) {
        if (--awaited[user] == 0) free.push_back(user);
      }
    }
    return free.size() < rules_.size();
  }

  std::string_view text_;
  std::string_view rest_;
  const Tokenizer& tokenizer_;
  std::map<std::string_view, size_t> numbers_;
  std::vector<Rule> rules_;
  std::set<size_t> uses_;  // of the rule that is being read
  bool has_tokens_ = false;
};

}  // namespace

std::string lark_from_gbnf(std::string_view gbnf, const Tokenizer& tokenizer) {
  if (gbnf.size() > kMaxGbnfBytes)
    throw InvalidRequest("grammar", fmt::format("the grammar is past the limit of {} KiB", kMaxGbnfBytes / kKiB));
  if (!is_utf8(gbnf)) throw InvalidRequest("grammar", "the grammar is not UTF-8 text");
  const std::string text = plain_text(gbnf);
  return GbnfReader(text, tokenizer).translate();
}

}  // namespace hone
