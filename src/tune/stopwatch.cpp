#include "tune/stopwatch.h"

#include <algorithm>

#include "base/fail.h"
#include "base/memory.h"
#include "graph/samples.h"
#include "tune/race.h"

namespace hone {

Stopwatch::Stopwatch(Runner& runner, int depth, int tokens, int sequences) : runner_(runner), depth_(depth) {
  const StateLayout& layout = runner.state_layout();
  const int pages = (depth + tokens) / kPageTokens + 1;
  const size_t bytes = sequences * (layout.recurrent_bytes + 2 * layout.window_bytes() + pages * layout.page_bytes);
  if (bytes > runner.limits().state_room.value_or(system_memory().available)) {
    fail("that depth needs {}, which is more than is free", format_bytes(bytes));
  }
  sequences_.reserve(sequences);
  while (std::ssize(sequences_) < sequences) {
    sequences_.emplace_back(runner, pages * kPageTokens)
        .fill_depth(random_tokens(kPageTokens, runner.limits().vocabulary, random_));
  }
}

void Stopwatch::step(std::span<LoneSequence> sequences, int position, int tokens) {
  const std::vector<Token> ids = random_tokens(sequences.size() * tokens, runner_.limits().vocabulary, random_);
  std::vector<Chunk> chunks;
  chunks.reserve(sequences.size());
  for (LoneSequence& sequence : sequences) {
    chunks.push_back(sequence.chunk(std::span(ids).subspan(chunks.size() * tokens, tokens), position, 1));
  }
  runner_.run(chunks);
}

double Stopwatch::prefill(int tokens) {
  const int most = runner_.limits().step_tokens;
  return seconds_of([&] {
    for (int done = 0; done < tokens; done += most)
      step({sequences_.data(), 1}, depth_ + done, std::min(most, tokens - done));
  });
}

double Stopwatch::decode(int steps) {
  return seconds_of([&] {
    for (int done = 0; done < steps; ++done) step(sequences_, depth_ + done, 1);
  });
}

double Stopwatch::round(int prompt_tokens, int steps) {
  const double prompt = prefill(prompt_tokens);
  const double reply = decode(steps);
  prefills_.push_back(prompt_tokens / prompt);
  decodes_.push_back(steps * static_cast<double>(sequences_.size()) / reply);
  return prompt + reply;
}

Speed Stopwatch::speed() const {
  return {median(prefills_), median(decodes_), std::ranges::max(decodes_), static_cast<int>(decodes_.size())};
}

}  // namespace hone
