#include "connect/document.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/fail.h"
#include "text/characters.h"

namespace hone {
namespace {

using Kind = glue::Found::Kind;

glue::Syntax syntax_of(const std::filesystem::path& path) {
  if (path.extension() == ".toml") return glue::Syntax::toml;
  return path.extension() == ".yaml" ? glue::Syntax::yaml : glue::Syntax::json;
}

// Agents save their own files again, with other spacing and quotes.
std::string without_formatting(std::string value) {
  std::erase_if(value, [](char c) { return std::string_view(" \t\r\n\"'").find(c) != std::string_view::npos; });
  return value;
}

KeyPath head(const KeyPath& key, size_t size) { return {key.begin(), key.begin() + static_cast<ptrdiff_t>(size)}; }

// Calls one of the glue's functions on a file and a key, and returns what it writes.
template <class Function, class... More>
std::string call(Function function, glue::Syntax syntax, const std::string& text, const KeyPath& key, More... more) {
  std::vector<glue::Text> parts;
  for (const std::string& part : key) parts.push_back(glue::slice(part));
  std::string output;
  std::string error;
  if (!function(syntax, glue::slice(text), glue::slice(parts), more..., glue::sink(output), glue::sink(error))) {
    fail("{}", replaced(error, "\n", "; "));
  }
  return output;
}

}  // namespace

Document::Document(const std::filesystem::path& path, std::string text)
    : syntax_(syntax_of(path)), text_(std::move(text)) {
  if (text_.starts_with(kByteOrderMark)) byte_order_mark_ = kByteOrderMark;
  const size_t first_end = text_.find('\n');
  crlf_ = first_end != std::string::npos && text_.substr(0, first_end).ends_with('\r');
  text_ = plain_text(text_);
}

std::string Document::text() const { return byte_order_mark_ + (crlf_ ? replaced(text_, "\n", "\r\n") : text_); }

void Document::check() const { static_cast<void>(find({})); }

bool Document::holds(const KeyPath& key, const std::string& value) const {
  const Entry entry = find(key);
  return without_formatting(entry.parts == key.size() ? entry.value : "") == without_formatting(value);
}

void Document::set(const KeyPath& key, const std::string& value, std::vector<Change>& changes) {
  const Entry entry = find(key);
  const bool table = entry.kind == Kind::table || entry.kind == Kind::empty_table;
  if (entry.parts == key.size() && entry.value == value) return;
  if (entry.anchored) fail("{} is shared through a YAML anchor or alias", fmt::join(key, "."));
  if (entry.parts == key.size()) {
    if (entry.kind == Kind::table || (table && syntax_ == glue::Syntax::toml)) {
      fail("{} is a table where a value belongs", fmt::join(key, "."));
    }
    changes.push_back({key, entry.value, value});
  } else {
    if (!table) {
      // In YAML a plain value, such as `model: name`, can give way to a table.
      const KeyPath blocker = head(key, entry.parts);
      if (syntax_ != glue::Syntax::yaml || entry.kind == Kind::list) fail("{} is not a table", fmt::join(blocker, "."));
      changes.push_back({.key = blocker, .before = entry.value});
    }
    for (size_t size = entry.parts + 1; size < key.size(); ++size) changes.push_back({.key = head(key, size)});
    changes.push_back({.key = key, .after = value});
  }
  write(key, value);
}

void Document::undo(const std::vector<Change>& changes) {
  for (const Change& change : std::views::reverse(changes)) {
    const Entry entry = find(change.key);
    const bool ours = change.after ? without_formatting(entry.value) == without_formatting(*change.after)
                                   : entry.kind == Kind::empty_table;
    if (entry.parts == change.key.size() && ours) write(change.key, change.before);
  }
}

Document::Entry Document::find(const KeyPath& key) const {
  Entry entry{};
  entry.value = call(glue::hone_settings_find, syntax_, text_, key, &entry);
  return entry;
}

void Document::write(const KeyPath& key, const std::optional<std::string>& value) {
  const std::string plain = replaced(value.value_or(""), "\r\n", "\n");
  const glue::Text spelling = glue::slice(plain);
  text_ = call(glue::hone_settings_set, syntax_, text_, key, value ? &spelling : nullptr);
}

}  // namespace hone
