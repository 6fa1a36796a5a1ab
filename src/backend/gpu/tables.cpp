#include "backend/gpu/tables.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "backend/gpu/state.h"
#include "base/numbers.h"
#include "graph/ops/attention.h"

namespace hone::gpu {
namespace {

constexpr int kLoadSteps = 1024;

int length(const auto& range) { return static_cast<int>(range.size()); }
int power_above(int count) { return static_cast<int>(std::bit_ceil<unsigned>(count)); }

int pages_of(const SplitRecord& split) { return split.last_page - split.first_page; }

}  // namespace

void Tables::fill(std::span<const Chunk> chunks, const StepInputs& inputs, const SplitPolicies& policies,
                  std::span<const Address> experts) {
  experts_.assign(experts.begin(), experts.end());
  sequences_.clear();
  pages_.clear();
  outputs_ = inputs.outputs;
  drafts_ = inputs.drafts;
  shape_ = {};
  Counts& counts = shape_.counts;
  int& row = counts[Count::tokens];
  for (const Chunk& chunk : chunks) {
    const int count = length(chunk.tokens);
    sequences_.push_back({DeviceStateMemory::address(chunk.recurrent), row, static_cast<uint16_t>(count),
                          static_cast<uint16_t>(chunk.drafted)});
    row += count;
    counts[Count::longest] = std::max(counts[Count::longest], count);
  }
  for (size_t kind = 0; kind < policies.size(); ++kind) {
    attention_[kind].tokens.clear();
    attention_[kind].splits.clear();
    if (policies[kind].tokens == 0) continue;
    list_runs(chunks, policies[kind], attention_[kind]);
    shape_.passes[kind] = plan_passes(policies[kind], attention_[kind]);
  }
  counts[Count::sequences] = length(sequences_);
  counts[Count::splits] = length(attention_[0].splits);
  counts[Count::pages] = power_above(std::max(length(pages_), 256));
  counts[Count::outputs] = length(outputs_);
  counts[Count::drafts] = length(drafts_);
  counts[Count::experts] = length(experts_);
  counts[Count::window_tokens] = length(attention_[1].tokens);
  counts[Count::window_splits] = length(attention_[1].splits);
}

void Tables::fill_replay(std::span<const int> accepted) {
  shape_ = {};
  Counts& counts = shape_.counts;
  int row = 0;
  for (size_t i = 0; i < sequences_.size(); ++i) {
    SequenceRecord& sequence = sequences_[i];
    sequence = {sequence.state, std::exchange(row, row + sequence.drafted), static_cast<uint16_t>(accepted[i])};
  }
  std::erase_if(sequences_, [](const SequenceRecord& sequence) { return sequence.tokens == 0; });
  counts[Count::sequences] = length(sequences_);
  counts[Count::longest] = 1;  // one slice holds them all
}

// Divides each chunk into runs of tokens. A run starts as one split, with all the KV pages that it reads.
void Tables::list_runs(std::span<const Chunk> chunks, const SplitPolicy& policy, Attention& attention) {
  const auto first_page = [&](int position) { return window_start(position, policy.window) / kPageTokens; };
  for (const Chunk& chunk : chunks) {
    const int end = chunk.position + length(chunk.tokens);
    const int pages = length(pages_) - first_page(chunk.position);
    const int reach = policy.op->looks_ahead(chunk) ? end : 0;
    const auto blocks = policy.window > 0 ? chunk.windows : chunk.pages;
    for (int page = first_page(chunk.position); page * kPageTokens < end; ++page) {
      pages_.push_back(DeviceStateMemory::address(blocks[page]));
    }
    for (int position = chunk.position; position < end; ++position) {
      if ((position - chunk.position) % policy.tokens == 0) {
        const int tokens = std::min(policy.tokens, end - position);
        const int seen = position + tokens + (reach > 0 ? policy.op->ahead(end - position - tokens) : 0);
        attention.splits.push_back({length(attention.tokens), tokens, position, 0, first_page(position),
                                    ceil_div(policy.op->indexed(seen), kPageTokens), pages, reach});
      }
      attention.tokens.push_back({.page = pages_[pages + position / kPageTokens],
                                  .place = position % kPageTokens,
                                  .position = position,
                                  .pages = pages});
    }
  }
}

std::vector<Pass> Tables::plan_passes(const SplitPolicy& policy, Attention& attention) {
  const std::vector<SplitRecord> runs = std::exchange(attention.splits, {});
  std::vector<std::span<const SplitRecord>> groups;
  for (auto last = runs.begin(); last != runs.end();) {
    const auto first = last++;
    for (int64_t pages = pages_of(*first); last != runs.end() && (pages += pages_of(*last)) <= policy.pass_pages;)
      ++last;
    groups.emplace_back(first, last);
  }
  std::vector<Pass> passes;
  passes.reserve(groups.size());
  for (const auto group : groups) passes.push_back(add_pass(group, policy, length(groups), attention));
  return passes;
}

// Cuts each run in proportion to its pages. Every pass has the slots to itself.
Pass Tables::add_pass(std::span<const SplitRecord> runs, const SplitPolicy& policy, int passes, Attention& attention) {
  auto& [tokens, splits] = attention;
  const auto page_load = [&](const SplitRecord& run) {
    return std::max(policy.page_load, run.tokens * policy.token_load);
  };
  Pass pass{.first_token = runs[0].row, .first_split = length(splits)};
  int64_t total = 0;
  int longest = 1;
  for (const SplitRecord& run : runs) {
    total += pages_of(run);
    longest = std::max(longest, run.tokens);
    pass.tokens += run.tokens;
    pass.load += pages_of(run) * page_load(run);
  }
  // One run may be too long by itself. Its launch is then split, and each range of splits should fill the device.
  const int ranges = std::max(1, static_cast<int>(std::ceil(std::min<double>(pass.load, policy.slots))));
  const int wanted = std::min({policy.splits * ranges, (policy.slots - pass.tokens) / longest, kSpareSplits / passes});
  int slot = 0;
  for (const SplitRecord& run : runs) {
    const int most = ceil_div(pages_of(run), policy.least_pages);
    const int cuts = std::clamp(static_cast<int>(int64_t{wanted} * pages_of(run) / total), 1, most);
    for (int i = 0; i < run.tokens; ++i) {
      TokenRecord& token = tokens[run.row + i];
      token = {token.page, token.place, slot + i, cuts, run.tokens, token.position, token.pages};
    }
    for (int cut = 0; cut < cuts; ++cut, slot += run.tokens) {
      const auto bound = [&](int i) { return run.first_page + static_cast<int>(int64_t{pages_of(run)} * i / cuts); };
      splits.push_back({run.row, run.tokens, run.position, slot, bound(cut), bound(cut + 1), run.pages, run.reach});
    }
  }
  // The longest first, so that none is left to run alone.
  std::ranges::stable_sort(std::span(splits).subspan(pass.first_split), std::greater(), pages_of);
  pass.splits = length(splits) - pass.first_split;
  if (ranges > 1) {
    const SplitRecord& heaviest = splits[pass.first_split];
    pass.load = pass.splits * page_load(heaviest) * pages_of(heaviest);
  } else if (passes == 1) {
    splits.resize(pass.splits = std::max(pass.splits, std::min(power_above(pass.splits), wanted)));
  }
  pass.load = std::ceil(pass.load * kLoadSteps) / kLoadSteps;
  return pass;
}

std::span<const std::byte> Tables::bytes(Count table) const {
  const auto of = [](const auto& records) { return std::as_bytes(std::span(records)); };
  const auto& [full, windowed] = attention_;
  return std::array{of(full.tokens), of(sequences_),      of(full.splits),     of(pages_),  of(outputs_),
                    of(drafts_),     of(windowed.tokens), of(windowed.splits), of(experts_)}[static_cast<int>(table)];
}

}  // namespace hone::gpu
