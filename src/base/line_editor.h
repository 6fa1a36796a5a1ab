#pragma once

#include <memory>
#include <optional>
#include <string>

namespace hone {

// Reads lines from the terminal, with editing and a history.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Lines that are pasted together are one. Without its last newline. Empty if a signal cut it short; nothing at the
  // end of input.
  std::optional<std::string> read();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hone
