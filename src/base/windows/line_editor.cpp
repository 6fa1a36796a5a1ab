#include "base/line_editor.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/windows/calls.h"

namespace hone {

namespace {

// They do after a pasted line, and never after a typed one.
bool keys_wait() {
  std::array<INPUT_RECORD, 16> events;
  DWORD count = 0;
  PeekConsoleInputW(GetStdHandle(STD_INPUT_HANDLE), events.data(), events.size(), &count);
  return std::any_of(events.begin(), events.begin() + count, [](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown != 0;
  });
}

}  // namespace

struct LineEditor::State {};  // the console edits lines and keeps their history itself

LineEditor::LineEditor() = default;
LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read() {
  std::fputs("> ", stderr);
  std::fflush(stderr);
  std::wstring line;
  while (!line.ends_with(L'\n') || (!line.starts_with(L'/') && keys_wait())) {
    std::array<wchar_t, 16384> typed;
    DWORD count = 0;
    if (ReadConsoleW(GetStdHandle(STD_INPUT_HANDLE), typed.data(), typed.size(), &count, nullptr) == 0) {
      return std::nullopt;
    }
    if (count == 0) {  // Ctrl-C
      std::fputc('\n', stderr);
      return "";
    }
    line.append(typed.data(), count);
  }
  if (line.starts_with(L'\x1a') || line.starts_with(L'\x04')) return std::nullopt;  // Ctrl-Z, Ctrl-D
  line.erase(line.find_last_not_of(L"\r\n") + 1);
  std::erase(line, L'\r');
  return narrow(line);
}

}  // namespace hone
