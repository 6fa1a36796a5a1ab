#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "text/characters.h"
#include "text/reply_format.h"

namespace hone {

// In a parser's input, a marker's token is this byte and its spelling, which no text can be.
constexpr char kTokenMark = '\xFF';

inline std::string marked(const Marker& marker) {
  return marker.token ? std::string(marker.spelling).insert(marker.before, 1, kTokenMark) : marker.spelling;
}

// Out of its place, a marker is text.
inline std::string unmarked(std::string_view input) {
  std::string text(input);
  std::erase(text, kTokenMark);
  return text;
}

// Matches markup at the front of the input, piece by piece.
class MarkupScanner {
 public:
  static constexpr size_t kMaxName = 256;

  // `last`: no more input will come.
  MarkupScanner(std::string_view input, bool last) : rest_(input), last_(last) {}

  MarkupScanner& space() {
    rest_.remove_prefix(std::min({rest_.substr(0, kMaxGap).find_first_not_of(kWhitespace), rest_.size(), kMaxGap}));
    return *this;
  }

  MarkupScanner& word(std::string_view word) {
    if (!matched()) return *this;
    if (!rest_.starts_with(word)) return stop(word.starts_with(rest_));
    rest_.remove_prefix(word.size());
    return *this;
  }

  MarkupScanner& markup(const Markup& markup) {
    for (const Marker& marker : markup) marker.is_gap() ? space() : word(marked(marker));
    return *this;
  }

  // Up to any of these bytes.
  MarkupScanner& until(std::string_view ends, std::string& text) {
    if (!matched()) return *this;
    const size_t length = rest_.substr(0, kMaxName + 1).find_first_of(ends);
    if (length == std::string_view::npos) return stop(rest_.size() <= kMaxName);
    text = unmarked(rest_.substr(0, length));
    rest_.remove_prefix(length);
    return *this;
  }

  MarkupScanner& optional(char byte) {
    if (!matched()) return *this;
    if (rest_.empty() && !last_) return stop(true);
    if (rest_.starts_with(byte)) rest_.remove_prefix(1);
    return *this;
  }

  MarkupScanner& name(char end, std::string& name) { return until({&end, 1}, name).word({&end, 1}); }

  [[nodiscard]] bool matched() const { return state_ == State::matched; }
  [[nodiscard]] bool waiting() const { return state_ == State::waiting; }
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  static constexpr size_t kMaxGap = 64;  // bytes of whitespace within markup
  enum class State { matched, waiting, failed };

  MarkupScanner& stop(bool more_could_match) {
    state_ = more_could_match && !last_ ? State::waiting : State::failed;
    return *this;
  }

  std::string_view rest_;
  bool last_;
  State state_ = State::matched;
};

}  // namespace hone
