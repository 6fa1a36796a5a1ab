#include "backend/cpu/kernels/attention.h"

#include <algorithm>

#include "backend/cpu/kernels/workbench.h"
#include "base/fail.h"
#include "graph/runner.h"

namespace hone::cpu {

static_assert(abi::kPage == kPageTokens && abi::kBlock == op::Attention::Indexer::kBlock);

AttentionKernel::AttentionKernel(Tier tier, const op::Attention& op, int bits)
    : tier_(std::move(tier)), op_(op), shape_{op.heads,        op.kv_heads,      op.head_size, bits,
                                              op.scale,        op.window,        op.rope_size, op.indexer.heads,
                                              op.indexer.size, op.indexer.blocks} {
  constexpr int kLargestHead = 512;
  if (shape_.group() > abi::kMaxQueries || op.head_size > kLargestHead) {
    fail("attention with heads of {} in groups of {} is past Hone's limits of {} and {}", op.head_size, shape_.group(),
         kLargestHead, abi::kMaxQueries);
  }
}

std::string AttentionKernel::name() const {
  const std::string kind =
      windowed()     ? fmt::format(" within {}", shape_.window)
      : op_.latent() ? fmt::format(" latent, with {}", shape_.rope_size)
      : op_.sparse() ? fmt::format(" in {} blocks by {}x{}", shape_.blocks, shape_.index_heads, shape_.index_size)
                     : "";
  return fmt::format("attention {}{} {}/{}x{} by {:g}{}", shape_.quantised() ? 'q' : 'f', shape_.bits, shape_.heads,
                     shape_.kv_heads, shape_.head_size, shape_.scale, kind);
}

std::string AttentionKernel::instantiate(const Settings& settings) const {
  return instance_text(
      "attention.h",
      fmt::format("constexpr AttentionShape kShape{{.heads = {}, .kv_heads = {}, .head_size = {}, "
                  ".bits = {}, .scale = {:a}F, .window = {}, .rope_size = {}, .index_heads = {}, "
                  ".index_size = {}, .blocks = {}}};",
                  shape_.heads, shape_.kv_heads, shape_.head_size, shape_.bits, shape_.scale, shape_.window,
                  shape_.rope_size, shape_.index_heads, shape_.index_size, shape_.blocks),
      fmt::format("Attention<kShape, {}, {}>", settings[Knob::tile], settings[Knob::vectors]), "AttentionArguments");
}

std::vector<Workload> AttentionKernel::workloads() const {
  if (windowed()) return {Workload::one, Workload::few, Workload::chunk};
  return {Workload::one, Workload::few, Workload::chunk, Workload::one_deep, Workload::few_deep, Workload::chunk_deep};
}

std::vector<Choices> AttentionKernel::choices(Workload workload) const {
  const int tile = shape_.group() % 3 == 0 ? 3 : shape_.group() <= 2 ? 2 : 4;
  return {{Knob::tile, {tile, 2, 3, 4, 6, 8}},
          {Knob::vectors, {tier_.registers >= 32 || tile == 2 ? 4 : 2, 1, 2, 4}},
          {Knob::prefetch, {shape_.head_bytes(), 0}},
          {Knob::split, shallow(workload) == Workload::chunk ? std::vector{64, 32, 128} : std::vector{64}}};
}

bool AttentionKernel::fits(const Settings& settings) const {
  const int results = settings[Knob::tile] * settings[Knob::vectors];
  return results >= tier_.registers / 4 && results <= tier_.registers * 3 / 4;
}

size_t AttentionKernel::scratch_bytes(int rows) const {
  return shape_.heads *
             (size_t{AttentionBatch::kSlots} * shape_.partial_bytes() + size_t{1} * rows * shape_.query_bytes()) +
         sizeof(int) * rows * (shape_.blocks + 1);
}

// Smaller items read the KV cache more often, so only a long step with too few for its threads gets them.
AttentionBatch::Division AttentionKernel::division(const Variant& variant, int rows, int threads) const {
  constexpr int kFewestQueries = 32;
  const int queries =
      std::min(variant.settings[Knob::split], std::max(kFewestQueries, rows * shape_.heads / 4 / threads));
  const int wanted = rows <= kFewTokens ? variant.settings[Knob::split] : queries;
  return {.kv_heads = shape_.kv_heads,
          .window = shape_.window,
          .item_rows = std::max(1, wanted / shape_.group()),
          .blocks = shape_.blocks};
}

void AttentionKernel::run(const ThreadTeam& team, const Variant& variant, const AttentionBatch& batch,
                          abi::AttentionArguments call, char* scratch) const {
  call.rows = batch.rows.data();
  call.runs = batch.runs.data();
  call.order = batch.order.data();
  call.split_rows = batch.split_rows.data();
  call.wave_segments = batch.wave_segments;
  call.queries = scratch;
  call.partials = scratch + batch.rows.size() * shape_.heads * shape_.query_bytes();
  call.selected =
      reinterpret_cast<int*>(call.partials + size_t{AttentionBatch::kSlots} * shape_.heads * shape_.partial_bytes());
  call.prefetch = variant.settings[Knob::prefetch];

  using Phase = abi::AttentionArguments::Phase;
  const auto run_phase = [&](Phase phase, size_t count, int each) {
    const int pieces = static_cast<int>(count) * each;
    call.phase = phase;
    launch(team, {variant.entry, &call, pieces, phase == Phase::attend ? 1 : pieces / (4 * team.threads()) + 1});
  };
  run_phase(Phase::store, batch.runs.size() - 1, shape_.kv_heads);
  if (op_.sparse()) run_phase(Phase::select, batch.rows.size(), 1);
  for (; call.wave + 1 < std::ssize(batch.waves); ++call.wave) {
    call.items = batch.items.data() + batch.waves[call.wave];
    call.item_count = batch.waves[call.wave + 1] - batch.waves[call.wave];
    run_phase(Phase::attend, call.item_count, shape_.kv_heads);
    run_phase(Phase::merge, batch.split_rows.size(), shape_.heads);
  }
}

// A long step and a short one, of which a few rows are compared. The cache's rounding sets the tolerance.
bool AttentionKernel::check(const Variant& variant) const {
  const int long_step = 2 * abi::kPage + 7 + shape_.blocks * abi::kBlock * 5 / 4;
  const int tokens = long_step + 3;
  const int width = shape_.heads * shape_.head_size;
  const int kv_width = shape_.kv_heads * shape_.head_size;
  const int second_width = shape_.heads * shape_.rope_size + shape_.index_heads * shape_.index_size;
  const std::array widths{width, kv_width, op_.latent() ? shape_.rope_size : kv_width, second_width, shape_.index_size};
  std::mt19937 random;
  std::array<std::vector<float>, widths.size()> inputs;
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = normal_floats(size_t{1} * tokens * widths[i] + abi::kWidestStripe, random);
  for (float& query : inputs[0]) query /= shape_.scale * std::sqrt(static_cast<float>(shape_.head_size));
  // Whole numbers, so that rounding cannot change the indexer's choice.
  for (size_t i = 3; op_.sparse() && i < inputs.size(); ++i)
    std::ranges::transform(inputs[i], inputs[i].begin(), rintf);
  op::Attention op = op_;
  op.sinks = normal_floats(shape_.heads, random);

  const Table output = Table::floats(tokens, width);
  const Table cache(ceil_div(tokens, abi::kPage), state_bytes());
  std::vector<char*> pages;
  for (int page = ceil_div(tokens, abi::kPage); page > 0; --page) pages.push_back(cache.rows().at<char>(page - 1));
  const Table scratch(1, scratch_bytes(tokens));
  ThreadPool pool(1);
  AttentionBatch batch;
  for (const PagedSpan span : {PagedSpan{long_step, 0, pages.data()}, PagedSpan{3, long_step, pages.data()}}) {
    const auto from = [&](int input) {
      return abi::Rows{reinterpret_cast<char*>(&inputs[input][size_t{1} * span.position * widths[input]]),
                       abi::Size{4} * widths[input]};
    };
    batch.plan({&span, 1}, division(variant, span.count, 1));
    run(pool, variant, batch,
        {.q = from(0),
         .k = from(1),
         .v = from(2),
         .second_q = from(3),
         .index_k = from(4),
         .output = output.rows(span.position),
         .sinks = op.sinks.data()},
        scratch.rows().data);
  }

  const double tolerance = shape_.bits == 32 ? 1e-5 : shape_.bits == 16 ? 2e-3 : shape_.bits == 8 ? 0.03 : 0.35;
  std::vector<float> expected(width);
  return std::ranges::all_of(std::array{0, abi::kPage - 1, abi::kPage, long_step - 1, long_step, tokens - 1},
                             [&](int row) {
                               ReferenceCall call{.out = expected};
                               for (size_t i = 0; i < inputs.size(); ++i)
                                 call.inputs.push_back(reference::row(In(inputs[i]), row, widths[i]));
                               for (const int i : op.cached_inputs())
                                 call.inputs[i] = In(inputs[i]).first(size_t{1} * (row + 1) * widths[i]);
                               op.reference(call);
                               RelativeError error;
                               error.add(output[row], expected);
                               return error.value() < tolerance;
                             });
}

Trial AttentionKernel::trial(Workload workload, Workbench& bench) const {
  const bool chunk = shallow(workload) == Workload::chunk;
  const int sequences = shallow(workload) == Workload::few ? 8 : 1;
  const int count = chunk ? 2 * abi::kPage : 1;
  // A deep trial stands for 32k positions, and a chunk's for 512 tokens.
  const int depth = windowed()                       ? std::min(round_up(shape_.window, abi::kPage), 4096)
                    : !is_deep(workload)             ? 1024
                    : workload == Workload::one_deep ? 16384
                                                     : 4096;
  const double scale = (is_deep(workload) && !op_.sparse() ? 32768.0 / depth : 1) * (chunk ? 512 / count : 1);

  const int rows = sequences * count;
  const int width = shape_.heads * shape_.head_size;
  struct Problem {
    Table input;
    Table output;
    Table scratch;
    Table last_pages;  // written to, unlike the cold ones
    std::vector<char*> pages;
    AttentionBatch batch;
  };
  std::mt19937 random;
  auto problem = std::make_shared<Problem>(
      Table::normal(rows, std::max(width, shape_.index_heads * shape_.index_size), random), Table::floats(rows, width),
      Table(1, scratch_bytes(rows)), Table(2 * sequences, state_bytes()));

  const auto time = [=, this, &bench](const Variant& variant) {
    const int length = depth / abi::kPage + 2;
    problem->pages.resize(size_t{1} * sequences * length);
    std::vector<PagedSpan> spans;
    for (int s = 0; s < sequences; ++s) {
      char** pages = &problem->pages[size_t{1} * s * length];
      std::generate_n(pages, length - 2, [&] { return bench.cold(state_bytes()); });
      for (const int last : {0, 1}) pages[length - 2 + last] = problem->last_pages.rows().at<char>(2 * s + last);
      spans.push_back({count, depth, pages});
    }
    problem->batch.plan(spans, division(variant, rows, bench.pool().threads()));
    const abi::Rows input = problem->input.rows();
    run(bench.pool(), variant, problem->batch,
        {.q = input, .k = input, .v = input, .second_q = input, .index_k = input, .output = problem->output.rows()},
        problem->scratch.rows().data);
  };

  const int seen = op_.indexed(depth);
  Cost cost{.bytes = 1.0 * sequences * seen / abi::kPage * static_cast<double>(state_bytes())};
  (shape_.quantised() ? cost.integer_macs : cost.float_macs) = 2.0 * rows * (seen + count / 2.0) * width;
  return {time, cost, scale};
}

}  // namespace hone::cpu
