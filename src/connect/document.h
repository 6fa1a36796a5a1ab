#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "connect/agent.h"
#include "text/glue.h"

namespace hone {

// What setting a value did to one key. Values are as the file spells them.
struct Change {
  KeyPath key;
  std::optional<std::string> before;  // unset: the key was absent
  std::optional<std::string> after;   // unset: a table
};

// The text of a settings file. An edit touches only its own key; comments, order, a byte-order mark and line ends stay.
class Document {
 public:
  // The syntax follows from the extension.
  Document(const std::filesystem::path& path, std::string text);

  // Throws if the text is malformed.
  void check() const;
  // Whatever its spacing and quotes. A missing key holds an empty string.
  [[nodiscard]] bool holds(const KeyPath& key, const std::string& value) const;

  // `value` is JSON. Adds to `changes` what `undo` will need.
  void set(const KeyPath& key, const std::string& value, std::vector<Change>& changes);
  // Leaves alone whatever has been changed again since.
  void undo(const std::vector<Change>& changes);
  // With no record of the change. With no value, removes the key.
  void write(const KeyPath& key, const std::optional<std::string>& value);

  [[nodiscard]] std::string text() const;

 private:
  struct Entry : glue::Found {
    std::string value;
  };

  [[nodiscard]] Entry find(const KeyPath& key) const;

  glue::Syntax syntax_;
  std::string byte_order_mark_;
  bool crlf_ = false;
  std::string text_;  // with neither of those, which not every library keeps
};

}  // namespace hone
