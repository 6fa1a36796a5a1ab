#include "backend/gpu/probe.h"

#include <algorithm>
#include <random>

#include "base/numbers.h"
#include "graph/samples.h"

namespace hone::gpu {
namespace {

enum : int { kFresh, kDeep, kRepeating };  // the sequences

constexpr int kPrefixPages = 2;
constexpr int kTileTokens = 128;  // the most that a block of any kernel takes at once
constexpr int kDeepTokens = 6;
constexpr int kFewSplits = 7;
constexpr int kManySplits = 256;  // one for each page

}  // namespace

Probe::Probe(Program& program, Runner& runner) : program_(program), sequences_(kRepeating + 1) {
  // The second page grows more common towards the end of the context, and of each of a few splits. So attention that
  // stops early in either gives another mixture.
  const int pages = program.device().properties().software ? 6 : 131;
  for (int page = 0; page < pages; ++page)
    sequences_[kDeep].prefix.push_back(page + page * kFewSplits % pages >= pages ? 1 : 0);
  sequences_[kRepeating].repeats = true;
  program.graph().is_encoder() ? plan_encoder_batches() : plan_batches();
  make_inputs();
  for (const StateKind kind : {StateKind::page, StateKind::window, StateKind::recurrent}) reserve(runner, kind);
}

// A software device is slow, and is spared what only adds to the lengths of loops.
void Probe::plan_batches() {
  const bool thorough = !program_.device().properties().software;
  const int room = program_.options().step_tokens;
  int fresh = std::max(kTileTokens, kPrefixPages * kPageTokens) + 5;
  while (fresh > 0 && fresh + kDeepTokens > room) {
    const int tokens = std::min({room, fresh, fresh + kDeepTokens - room});
    add_batch({{kFresh, tokens, 1}}, kFewSplits);
    fresh -= tokens;
  }
  // Some experts' lists then take several blocks.
  const int repeating = thorough ? 2 * kTileTokens + 3 : 0;
  add_batch({{kFresh, fresh, kBatchTokens}, {kDeep, kDeepTokens, 3}, {kRepeating, repeating, kTileTokens}}, kFewSplits);
  if (room > kBatchTokens)
    add_batch({{kFresh, kFewTokens + 3, kFewTokens + 1}, {kDeep, 2, 1}, {kRepeating, thorough ? 67 : 0, 1}},
              kFewSplits);
  add_batch({{kFresh, 2, 2}, {kDeep, 4, 3, 2}, {kRepeating, thorough ? kFewTokens - 6 : 0, kFewTokens}}, kFewSplits);
  add_batch({{kDeep, 1, 1}}, kFewSplits);
  add_batch({{kDeep, 1, 1}}, kFewSplits);
  if (!thorough) return;
  add_batch({{kDeep, 3, 3}}, kManySplits);
  add_batch({{kDeep, 1, 1}}, kManySplits);
}

// Each part is a whole sequence.
void Probe::plan_encoder_batches() {
  sequences_.clear();
  for (const std::vector<int>& lengths :
       std::vector<std::vector<int>>{{kTileTokens + 5, 6, 70}, {kFewTokens + 3, 2}, {2, 4}, {1}}) {
    std::vector<Part> parts;
    for (const int tokens : lengths) {
      parts.push_back({static_cast<int>(sequences_.size()), tokens, tokens});
      sequences_.emplace_back();
    }
    add_batch(std::move(parts), kFewSplits);
  }
}

// With as much of each part as a step has room for.
void Probe::add_batch(std::vector<Part> parts, int splits) {
  int tokens = program_.options().step_tokens;
  int outputs = program_.options().step_outputs;
  for (Part& part : parts) {
    tokens -= part.tokens = std::min(part.tokens, tokens);
    outputs -= part.outputs = std::min({part.outputs, part.tokens, outputs});
    part.drafted = std::min(part.drafted, part.tokens - 1);
    std::vector<Token>& all = sequences_[part.sequence].tokens;
    all.resize(all.size() + part.tokens);
    part.end = static_cast<int>(all.size());
  }
  std::erase_if(parts, [](const Part& part) { return part.tokens == 0; });
  batches_.push_back({std::move(parts), splits});
}

void Probe::make_inputs() {
  std::mt19937 random;
  const Graph& graph = program_.graph();
  for (Sequence& sequence : sequences_) {
    for (Token& token : sequence.tokens) {
      if (sequence.repeats) random.seed();
      if (graph.tokens() > 0) token = static_cast<Token>(random() % graph.tokens());
      std::ranges::copy(normal_floats(graph.input_width(), random), std::back_inserter(sequence.inputs));
    }
  }
}

void Probe::reserve(Runner& runner, StateKind kind) {
  const bool paged = kind != StateKind::recurrent;
  const auto own_blocks = [&](const Sequence& sequence) {
    const auto pages = ceil_div<size_t>(sequence.tokens.size(), kPageTokens);
    return paged ? pages : std::min<size_t>(pages, 1);
  };
  size_t total = 0;
  for (const Sequence& sequence : sequences_) total += own_blocks(sequence);
  auto& blocks = blocks_[kind];
  blocks.resize(sequences_.size());
  if (runner.state_layout().bytes(kind) == 0) return;

  StateMemory& memory = *memories_.emplace_back(runner.reserve_state(kind, total, 0));
  for (size_t i = 0, next = 0; i < sequences_.size(); ++i) {
    if (paged) {
      for (const int page : sequences_[i].prefix) blocks[i].push_back(blocks[kFresh][page]);
    }
    for (const size_t end = next + own_blocks(sequences_[i]); next < end; ++next) {
      memory.claim(next);
      blocks[i].push_back(memory.block(next));
    }
  }
}

void Probe::reset() {
  program_.clear();
  for (const auto& memory : memories_) {
    for (size_t i = 0; i < memory->shape().blocks; ++i) memory->zero(memory->block(i));
  }
}

void Probe::begin(const Batch& batch) {
  std::vector<Chunk> chunks;
  for (const Part& part : batch.parts) {
    const Sequence& sequence = sequences_[part.sequence];
    const int first = part.end - part.tokens;
    const auto& recurrent = blocks_[StateKind::recurrent][part.sequence];
    chunks.push_back({.tokens = std::span(sequence.tokens).subspan(first, part.tokens),
                      .position = sequence.start() + first,
                      .pages = blocks_[StateKind::page][part.sequence],
                      .recurrent = recurrent.empty() ? nullptr : recurrent[0],
                      .outputs = part.outputs,
                      .rows = sequence.inputs.data() + sequence.inputs.size() / sequence.tokens.size() * first,
                      .drafted = part.drafted,
                      .windows = blocks_[StateKind::window][part.sequence]});
  }
  program_.begin(chunks, [&](SplitPolicy& policy) {
    policy.splits = batch.splits;
    if (batch.splits == kManySplits && program_.device().properties().features.split_attention) policy.least_pages = 1;
    // The long context then has a pass of its own.
    if (const auto pages = static_cast<int>(sequences_[kDeep].prefix.size()); pages > 0)
      policy.pass_pages = std::min(policy.pass_pages, pages);
  });
}

}  // namespace hone::gpu
