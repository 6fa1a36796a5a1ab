#include "backend/cpu/load.h"

#include <algorithm>

#include "backend/cpu/calls.h"
#include "backend/cpu/lookahead.h"
#include "backend/cpu/state_memory.h"
#include "backend/sources.h"
#include "base/half.h"
#include "graph/budget.h"
#include "plan/cache_bits.h"
#include "plan/cost.h"

namespace hone::cpu {
namespace {

constexpr int kGoodContext = 65536;  // beside streamed experts, room for more tokens is not worth slots
// A prefill step reads nearly every expert whatever its size, so it should be large.
constexpr int kMostStepTokens = 4096;

// For a model that the CPU runs alone. Streams experts only if it would not fit otherwise, with room for a
// conversation.
Footprint choose_footprint(const Program& program, const EngineOptions& options) {
  Footprint footprint{.step_tokens = program.step().chunk};
  if (expert_bytes(program.graph()) == 0) return footprint;

  const Weights whole(program);
  const auto scratch = [&](int tokens) { return scratch_bytes(program.plan(), tokens); };
  const StateLayout& layout = program.plan().state.layout;
  const auto state = [&](int context) {
    return conversation_bytes(layout, program.graph().nodes().back().width, context, options);
  };
  const SystemMemory system = system_memory();
  const auto within_budget = [&](size_t bytes) {
    return options.memory != 0 ? std::min(options.memory, bytes) : bytes;
  };
  const size_t needed = whole.bytes() + scratch(footprint.step_tokens) + state(kContextBeforeStreaming);
  if (needed <= within_budget(system.available)) return footprint;

  const size_t room = within_budget(spare_memory(system));
  const size_t dense = Weights(program, 0).bytes();
  size_t left = left_of(room, dense + ExpertStream::scratch_bytes(program.graph()));
  const size_t slot = Weights(program, 1).bytes() - dense;
  const size_t most_scratch =
      std::min(left / 8, left_of(left, kFewestExpertSlots * slot + state(kContextBeforeStreaming)));
  while (footprint.step_tokens < kMostStepTokens && scratch(2 * footprint.step_tokens) <= most_scratch) {
    footprint.step_tokens *= 2;
  }
  left = left_of(left, scratch(footprint.step_tokens));
  const auto most_state = static_cast<size_t>(kStateFraction * static_cast<double>(left));
  left = left_of(left, std::clamp(most_state, state(kContextBeforeStreaming), state(kGoodContext)));
  const auto slots = static_cast<int>(std::max<size_t>(kFewestExpertSlots, left / slot));
  footprint.experts = std::make_shared<ExpertStream>(program.graph(), slots);
  return footprint;
}

class CpuRunner final : public Runner {
 public:
  CpuRunner(const Graph& graph, const EngineOptions& options, std::span<const Tier> tiers,
            const std::optional<Footprint>& planned, const std::optional<Choice>& choice)
      : pool_(shared_pool(options.threads)),
        program_(graph, options, pool_, tiers, choice),
        footprint_(planned ? *planned : choose_footprint(program_, options)),
        weights_(program_, footprint_.experts ? std::optional(footprint_.experts->slots()) : std::nullopt),
        calls_(bind_calls(program_, weights_)),
        step_{pool_, program_.plan()} {
    limits_ = {.vocabulary = graph.nodes().back().width,
               .step_tokens = footprint_.step_tokens,
               .step_outputs = step_outputs(graph, footprint_.step_tokens),
               .weight_bytes = weights_.bytes(),
               .scratch_bytes = scratch_bytes(program_.plan(), footprint_.step_tokens),
               .step_drafts = abi::kMaxDrafted};
    layout_ = program_.plan().state.layout;
    layout_.arithmetic =
        fmt::format("{} {} {}", program_.cache().compiler().tier().name, program_.cache_bits(), sources_digest().hex());
    const Plan& plan = program_.plan();
    step_.scratch = reserve(0, plan.token_bytes * limits_.step_tokens, Reservation::Pages::huge);
    step_.attention_scratch = reserve(1, attention_scratch_bytes(plan, limits_.step_tokens));
    step_.logits = reserve(2, plan.buffers[plan.logits].row_bytes * limits_.step_outputs);
    step_.draft_log = reserve(3, calls_.draft_log_bytes);
    if (footprint_.experts && !planned) limits_.scratch_bytes += ExpertStream::scratch_bytes(graph);
    const size_t taken = limits_.weight_bytes + limits_.scratch_bytes;
    require_free_memory(taken);
    if (taken > options.memory && !planned) require_budget(limits_, layout_, options);
    weights_.load(pool_);
    if (!footprint_.experts) return;
    experts_ = footprint_.experts->serve(plan, weights_);
    step_.experts = experts_.get();
    add_lookahead(program_, weights_, calls_);
    limits_.fewest_prompt_tokens = limits_.step_tokens;
    if (!planned) experts_->fill();
  }

  [[nodiscard]] std::unique_ptr<StateMemory> reserve_state(StateKind kind, size_t blocks, size_t extra_bytes) override {
    return std::make_unique<SharedStateMemory>(StateMemory::Shape{layout_.bytes(kind), extra_bytes, blocks}, pool_);
  }

  std::span<const std::span<float>> run(std::span<const Chunk> chunks) override {
    begin(chunks);
    for (size_t i = 0; i < calls_.launches.size() && step_.rows > 0; ++i) {
      step_.team.label = program_.plan().launches[i].name;
      run_launch(calls_.launches[i]);
    }
    outputs_.clear();
    const abi::Rows logits = step_.buffer(program_.plan().logits);
    for (int row = 0; row < std::ssize(step_.inputs.outputs); ++row)
      outputs_.emplace_back(logits.at(row), limits_.vocabulary);
    return outputs_;
  }

  void accept(std::span<const int> counts) override {
    int logged = 0;
    for (size_t i = 0; i < counts.size(); ++i) {
      abi::Span& span = step_.spans[i];
      span = {std::exchange(logged, logged + span.drafted), counts[i], span.state};
    }
    std::erase_if(step_.spans, [](const abi::Span& span) { return span.count == 0; });
    run_launch(calls_.replays);
  }

  [[nodiscard]] std::span<const float> hidden(int output) const override {
    const std::optional<Value> value = program_.graph().hidden();
    if (!value) return {};
    return {step_.buffer(program_.plan().hidden).at(output), static_cast<size_t>(program_.graph()[*value].width)};
  }

  [[nodiscard]] ExpertTraffic expert_traffic() const override {
    return experts_ ? experts_->traffic() : ExpertTraffic{};
  }

  void rest() override {
    for (auto& [key, memory] : *footprint_.scratch) memory.release(0, memory.size());
  }

 private:
  [[nodiscard]] char* reserve(int purpose, size_t bytes, Reservation::Pages pages = Reservation::Pages::small) const {
    return reinterpret_cast<char*>(
        footprint_.scratch->try_emplace({purpose, bytes}, bytes, pages).first->second.data());
  }

  void run_launch(std::vector<Call>& calls) {
    step_.works.clear();
    for (Call& call : calls) call(step_);
    launch(step_.team, step_.works);
  }

  void begin(std::span<const Chunk> chunks) {
    step_.inputs.assign(chunks, program_.graph(), limits_);
    step_.spans.clear();
    step_.pages.spans.clear();
    step_.windows.spans.clear();
    step_.pages.division = step_.windows.division = {};
    step_.rows = 0;
    for (const Chunk& chunk : chunks) {
      const auto count = static_cast<int>(chunk.tokens.size());
      step_.spans.push_back({step_.rows, count, reinterpret_cast<char*>(chunk.recurrent), chunk.drafted});
      step_.pages.spans.push_back(
          {count, chunk.position, reinterpret_cast<char* const*>(chunk.pages.data()), chunk.is_image});
      step_.windows.spans.push_back(
          {count, chunk.position, reinterpret_cast<char* const*>(chunk.windows.data()), chunk.is_image});
      step_.rows += count;
    }
    const StepSettings& settings = program_.step();
    step_.team = {pool_, step_.rows <= kFewTokens ? settings.decode_threads : settings.prefill_threads};
  }

  ThreadPool& pool_;
  Program program_;
  Footprint footprint_;
  Weights weights_;
  std::shared_ptr<ExpertStream> experts_;  // null if all are in memory
  Calls calls_;
  Step step_;
  std::vector<std::span<float>> outputs_;
};

Matrix as_bf16(const Matrix& halves) {
  static const std::vector<uint16_t> table = [] {
    std::vector<uint16_t> all(1 << 16);
    for (uint16_t half = 0; uint16_t& one : all) one = to_bf16(from_f16(half++));
    return all;
  }();
  Matrix rounded = halves;
  rounded.type = Type::bf16;
  rounded.convert = [halves](int index, int first, int length, std::byte* out) {
    halves.read_rows(index, first, length, out);
    for (uint16_t& weight : std::span(reinterpret_cast<uint16_t*>(out), size_t{1} * length * halves.columns))
      weight = table[weight];
  };
  return rounded;
}

}  // namespace

std::unique_ptr<Runner> load_runner(const Graph& graph, const EngineOptions& options, std::span<const Tier> tiers,
                                    const std::optional<Footprint>& planned) {
  require_free_memory(weight_bytes(graph) - expert_bytes(graph));
  const Choice frugal{.step = {.expand = 0}};  // a plan counts weights at their size in the file
  return std::make_unique<CpuRunner>(graph, options, tiers, planned, planned ? std::optional(frugal) : std::nullopt);
}

// An encoder is bound by arithmetic, and BF16's dot product is twice as fast as that of floats. Most F16 files were
// converted from BF16, and lose nothing. The others lose a twentieth of what Q8_0 does.
Graph encoder_graph(const Graph& graph, const EngineOptions& options) {
  if (!usable_tiers()[0].bf16_dot || cache_bits_of(options.cache, graph) == 32) return graph;
  const std::vector<const Matrix*> loaded = graph.matrices();
  return with_matrices(graph, [&](Matrix& matrix) {
    const bool multiplied = std::ranges::count(loaded, matrix.name, &Matrix::name) > 0;
    if (multiplied && matrix.type == Type::f16) matrix = as_bf16(matrix);
  });
}

std::unique_ptr<Runner> load_encoder(const Graph& graph, const EngineOptions& options, int step_tokens) {
  return load_runner(encoder_graph(graph, options), options, usable_tiers(), Footprint{step_tokens});
}

std::unique_ptr<Runner> load_runner(const Graph& graph, const EngineOptions& options, std::span<const Tier> tiers,
                                    const Choice& choice) {
  return std::make_unique<CpuRunner>(graph, options, tiers, std::nullopt, choice);
}

}  // namespace hone::cpu
