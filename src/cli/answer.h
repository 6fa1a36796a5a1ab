#pragma once

#include "base/signals.h"
#include "hone/engine.h"

namespace hone {

// One reply, shown as it comes: the answer on standard output, all else on standard error.
struct Answer {
  bool quiet = false;
  Message message{.role = Role::assistant};
  FinishReason reason = FinishReason::end_of_turn;
  ReplyStats stats;
  Interrupts::Kind interrupt = Interrupts::Kind::none;

  void receive(Reply reply, Interrupts& interrupts);
  void print_summary() const;
  void print_json() const;

 private:
  void show_reasoning(const std::string& piece);
  void show_text(const std::string& piece);
};

}  // namespace hone
