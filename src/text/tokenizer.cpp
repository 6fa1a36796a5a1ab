#include "text/tokenizer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "base/fail.h"
#include "base/numbers.h"
#include "text/characters.h"

namespace hone {
namespace {

// U+FDD0, which Unicode reserves for a program's own use. Alone it breaks a spelling; doubled it stands for itself.
constexpr std::string_view kBreak = "\xEF\xB7\x90";

constexpr size_t kMemoBytes = 2 * kMiB;  // of text, in each of two generations
constexpr size_t kShortestRemembered = 128;
// The library takes some hundred times a text's size in memory, so a long text goes to it in parts. They overlap,
// since the last tokens of one may depend on what follows.
constexpr size_t kPartBytes = 32 * kKiB;
constexpr size_t kOverlapBytes = 512;
constexpr size_t kCountedPastContext = 1 << 18;  // tokens

// GPT-2 spells a printable byte as that code point, and the others as U+0100 onwards. This is the way back.
constexpr auto kByteOfCodePoint = [] {
  std::array<char, 512> bytes{};
  int next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    bytes[printable ? byte : next++] = static_cast<char>(byte);
  }
  return bytes;
}();

void append_byte_level(std::string_view spelling, std::string& bytes) {
  for (size_t at = 0; at < spelling.size(); ++at) {
    const auto lead = static_cast<uint8_t>(spelling[at]);
    const bool mapped = lead >= 0xC2 && lead <= 0xC5 && at + 1 < spelling.size();
    bytes += mapped ? kByteOfCodePoint[(lead & 0x1F) << 6 | (spelling[++at] & 0x3F)] : spelling[at];
  }
}

void append_sentencepiece(std::string_view spelling, std::string& bytes) {
  constexpr std::string_view kSpace = "▁";
  uint8_t byte = 0;
  if (spelling.size() == 6 && spelling.starts_with("<0x") &&
      *std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == '>') {
    bytes += static_cast<char>(byte);
    return;
  }
  while (!spelling.empty()) {
    const bool space = spelling.starts_with(kSpace);
    bytes += space ? ' ' : spelling[0];
    spelling.remove_prefix(space ? kSpace.size() : 1);
  }
}

// Gemma 3 has a token for each of these tags, and reads them as the text that they are.
bool is_html_tag(std::string_view spelling) {
  constexpr std::string_view kElements =
      " a b blockquote body caption code div em footer h1 h2 h3 h4 h5 h6 html i iframe img li s span strong sub sup"
      " table tbody td tfoot th thead tr u ul ";
  const std::string_view name = trim_start(spelling.substr(0, spelling.size() - 1), "</");
  return spelling.ends_with('>') && contains(kElements, fmt::format(" {} ", name));
}

// Up to `bytes` of the text, in whole characters.
std::string_view first_characters(std::string_view text, size_t bytes) {
  for (int back = 0; back < 3 && bytes < text.size() && is_continuation(text[bytes]); ++back) --bytes;
  return text.substr(0, bytes);
}

}  // namespace

Tokenizer::Tokenizer(Vocabulary vocabulary)
    : kinds_(vocabulary.kinds),
      byte_level_(vocabulary.byte_level),
      space_prefix_(vocabulary.space_prefix),
      start_(vocabulary.start),
      framing_(vocabulary.framing) {
  if (start_ && !has(*start_)) fail("the tokenizer's start token {} is not among its {} tokens", *start_, size());
  index_tokens(vocabulary);

  std::vector<glue::Text> tokens;
  std::vector<glue::Text> merges;
  tokens.reserve(vocabulary.spellings.size());
  for (const std::string& spelling : vocabulary.spellings) tokens.push_back(glue::slice(spelling));
  for (const auto& [left, right] : vocabulary.merges) {
    // No merge may make a control token out of text.
    if (whole_initials_[static_cast<uint8_t>(left[0])] && is_control(find(left + right).value_or(-1))) continue;
    merges.insert(merges.end(), {glue::slice(left), glue::slice(right)});
  }
  encoder_.reset(glue::call("the model's tokenizer is damaged or not supported", glue::hone_encoder_new,
                            glue::slice(vocabulary.settings), glue::slice(tokens), glue::slice(merges),
                            glue::slice(vocabulary.scores)));
}

void Tokenizer::index_tokens(const Vocabulary& vocabulary) {
  for (Token token = 0; token < size(); ++token) {
    const std::string& spelling = vocabulary.spellings[token];
    offsets_.push_back(bytes_.size());
    if (kinds_[token] == TokenKind::normal) {
      (byte_level_ ? append_byte_level : append_sentencepiece)(spelling, bytes_);
    } else if (kinds_[token] != TokenKind::unused && !spelling.empty()) {
      if (byte_level_ || is_control(token)) {
        bytes_ += spelling;
      } else {
        append_sentencepiece(spelling, bytes_);
      }
      whole_.emplace(spelling, token);
      whole_initials_.set(static_cast<uint8_t>(spelling[0]));
    }
    if (is_control(token)) control_tokens_.push_back(token);
  }
  offsets_.push_back(bytes_.size());
}

std::string_view Tokenizer::bytes(Token token) const {
  if (!has(token)) return {};
  return std::string_view(bytes_).substr(offsets_[token], offsets_[token + 1] - offsets_[token]);
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) text += bytes(token);
  return text;
}

std::optional<Token> Tokenizer::find(std::string_view spelling) const {
  const auto found = whole_.find(spelling);
  return found == whole_.end() ? std::nullopt : std::optional(found->second);
}

const Tokenizer::Whole::value_type* Tokenizer::match(std::string_view text) const {
  if (!whole_initials_[static_cast<uint8_t>(text[0])]) return nullptr;
  const Whole::value_type* longest = nullptr;
  for (size_t length = 1; length <= text.size(); ++length) {
    const auto next = whole_.lower_bound(text.substr(0, length));
    if (next == whole_.end() || !next->first.starts_with(text.substr(0, length))) break;
    if (next->first.size() == length) longest = &*next;
  }
  return longest;
}

// Also true of a text that ends inside a spelling, which whatever the template writes next might complete.
bool Tokenizer::may_begin_markup(std::string_view text) const {
  if (!whole_initials_[static_cast<uint8_t>(text[0])]) return false;
  // Some vocabularies add ordinary words, or runs of spaces.
  const auto is_markup = [&](const Whole::value_type& whole) {
    return is_control(whole.second) || (whole.first.starts_with('<') && !is_html_tag(whole.first));
  };
  if (const auto* whole = match(text)) return is_markup(*whole);
  for (auto next = whole_.lower_bound(text); next != whole_.end() && next->first.starts_with(text); ++next) {
    if (is_markup(*next)) return true;
  }
  return false;
}

std::string Tokenizer::escape(std::string_view text) const {
  const std::string_view trimmed = trim_end(text);
  std::string escaped;
  escaped.reserve(text.size());
  for (size_t at = 0; at < trimmed.size();) {
    const std::string_view character = trimmed.substr(at, sequence_length(trimmed[at]));
    const bool whole = std::ranges::all_of(character.substr(1), is_continuation);
    const std::string_view taken = whole ? character : character.substr(0, 1);
    escaped += taken;
    if (taken == kBreak || may_begin_markup(trimmed.substr(at))) escaped += kBreak;
    at += taken.size();
  }
  return escaped += text.substr(trimmed.size());
}

std::string Tokenizer::unescape(std::string_view text) {
  std::string plain;
  for (size_t at = text.find(kBreak); at != std::string_view::npos; at = text.find(kBreak)) {
    plain += text.substr(0, at);
    text.remove_prefix(at + kBreak.size());
    if (!text.starts_with(kBreak)) continue;
    plain += kBreak;
    text.remove_prefix(kBreak.size());
  }
  return plain += text;
}

std::vector<Token> Tokenizer::with_start(std::vector<Token> tokens) const {
  if (start_ && (tokens.empty() || tokens[0] != *start_)) tokens.insert(tokens.begin(), *start_);
  return tokens;
}

std::vector<Token> Tokenizer::encode(std::string_view text, std::optional<int> context, bool escaped) const {
  const size_t most = context ? *context + kCountedPastContext : std::numeric_limits<size_t>::max();
  std::vector<Token> tokens;
  for (std::string_view rest = text; !rest.empty();) {
    const Whole::value_type* whole = nullptr;
    size_t length = 0;
    while (length < rest.size() && (whole = match(rest.substr(length))) == nullptr) ++length;
    const std::string_view plain = rest.substr(0, length);
    const size_t unread = append_plain(escaped ? unescape(plain) : std::string(plain), most, tokens);
    rest.remove_prefix(length - unread);
    if (context && tokens.size() > most) {
      const size_t estimate = tokens.size() * text.size() / (text.size() - rest.size());
      throw ContextOverflow(static_cast<int>(estimate), *context);
    }
    if (whole == nullptr) break;
    tokens.push_back(whole->second);
    rest.remove_prefix(whole->first.size());
  }
  return tokens;
}

size_t Tokenizer::append_plain(const std::string& text, size_t most, std::vector<Token>& tokens) const {
  const size_t before = tokens.size();
  Position position = before == 0 ? Position::first : Position::after_token;
  const bool memorable = before > 0 && text.size() >= kShortestRemembered && text.size() <= kMemoBytes;
  if (memorable && memo_.recall(text, tokens)) return 0;
  for (std::string_view rest = text; !rest.empty(); position = Position::after_cut) {
    if (tokens.size() > most) return rest.size();
    const std::string_view part = first_characters(rest, kPartBytes);
    std::vector<Token> more = encode_part(part, position);
    rest.remove_prefix(part.size() == rest.size() ? part.size() : cut_part(part, more));
    tokens.insert(tokens.end(), more.begin(), more.end());
  }
  if (memorable) memo_.remember(text, std::span(tokens).subspan(before));
  return 0;
}

std::vector<Token> Tokenizer::encode_part(std::string_view text, Position position) const {
  if (position == Position::after_cut && space_prefix_) {
    // The library would put a space first. A line break takes it, and is then dropped.
    std::vector<Token> tokens = encode_part('\n' + std::string(text), Position::after_token);
    const size_t extra = std::min(encode_part("\n", Position::after_token).size(), tokens.size());
    tokens.erase(tokens.begin(), tokens.begin() + static_cast<ptrdiff_t>(extra));
    return tokens;
  }
  std::vector<Token> tokens;
  glue::call("cannot tokenize the text", glue::hone_encode, encoder_.get(), glue::slice(text),
             position == Position::first, glue::sink(tokens));
  return tokens;
}

// Finds a place near the end of `part` from which a fresh start gives the same tokens, whatever the pre-tokenizer.
// Drops those from `tokens`, which are the part's, and returns the place.
size_t Tokenizer::cut_part(std::string_view part, std::vector<Token>& tokens) const {
  for (size_t at = part.size() - kOverlapBytes; at > part.size() - 2 * kOverlapBytes; --at) {
    if (is_continuation(part[at])) continue;
    const std::vector<Token> tail = encode_part(part.substr(at), Position::after_cut);
    if (tail.size() > tokens.size() || !std::ranges::equal(tail, std::span(tokens).last(tail.size()))) continue;
    tokens.resize(tokens.size() - tail.size());
    return at;
  }
  return part.size();  // one token covers them all
}

bool Tokenizer::Memo::recall(const std::string& text, std::vector<Token>& tokens) {
  const std::scoped_lock lock(mutex_);
  if (auto entry = older_.extract(text)) {
    recent_.insert(std::move(entry));
    recent_bytes_ += text.size();
  }
  const auto found = recent_.find(text);
  if (found == recent_.end()) return false;
  tokens.insert(tokens.end(), found->second.begin(), found->second.end());
  return true;
}

void Tokenizer::Memo::remember(const std::string& text, std::span<const Token> tokens) {
  const std::scoped_lock lock(mutex_);
  if (recent_bytes_ > kMemoBytes) {
    older_ = std::exchange(recent_, {});
    recent_bytes_ = 0;
  }
  recent_.try_emplace(text, tokens.begin(), tokens.end());
  recent_bytes_ += text.size();
}

}  // namespace hone
