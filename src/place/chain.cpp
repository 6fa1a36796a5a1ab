#include "place/chain.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/numbers.h"

namespace hone::place {
namespace {

using Stages = std::vector<std::unique_ptr<Runner>>;

// A block is made of one block of each stage that has such state. Its head lists their names, by stage.
class ChainMemory final : public RemoteStateMemory {
 public:
  ChainMemory(const Stages& stages, StateKind kind, const Shape& shape)
      : RemoteStateMemory(shape, round_up(stages.size() * sizeof(std::byte*), size_t{64})), stages_(stages.size()) {
    size_t offset = 0;
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      const size_t bytes = stages[stage]->state_layout().bytes(kind);
      if (bytes > 0) parts_.push_back({stage, offset, stages[stage]->reserve_state(kind, shape.blocks, 0)});
      offset += bytes;
    }
  }

  static std::byte*& name(std::byte* block, size_t stage) { return reinterpret_cast<std::byte**>(block)[stage]; }

  void claim(size_t index) override {
    std::fill_n(&name(block(index), 0), stages_, nullptr);
    try {
      for (const Part& part : parts_) {
        part.memory->claim(index);
        name(block(index), part.stage) = part.memory->block(index);
      }
    } catch (...) {
      release(index, index + 1);
      throw;
    }
  }

  void release(size_t first, size_t last) override {
    StateMemory::release(first, last);
    for (const Part& part : parts_) part.memory->release(first, last);
  }

  void zero(std::byte* block) override {
    for (const Part& part : parts_) part.memory->zero(name(block, part.stage));
  }

 private:
  struct Part {
    size_t stage;
    size_t offset;  // in the whole state
    std::unique_ptr<StateMemory> memory;
  };

  void copy_state(std::byte* to, std::byte* from) override {
    for (const Part& part : parts_) part.memory->copy(name(to, part.stage), name(from, part.stage));
  }

  void download(std::byte* block, std::span<std::byte> state) override {
    for (const Part& part : parts_) {
      part.memory->read(name(block, part.stage), [&](auto bytes) { std::ranges::copy(bytes, &state[part.offset]); });
    }
  }

  void upload(std::byte* block, std::span<const std::byte> state) override {
    for (const Part& part : parts_) {
      part.memory->write(name(block, part.stage),
                         [&](auto bytes) { std::copy_n(&state[part.offset], bytes.size(), bytes.data()); });
    }
  }

  size_t stages_;
  std::vector<Part> parts_;
};

class Chain final : public Runner {
 public:
  Chain(Stages stages, const RunnerLimits& outside, std::shared_ptr<const cpu::ExpertStream> experts)
      : stages_(std::move(stages)), experts_(std::move(experts)) {
    limits_ = stages_.back()->limits();
    limits_.weight_bytes = outside.weight_bytes;
    limits_.scratch_bytes = outside.scratch_bytes;
    limits_.state_room = outside.state_room;
    limits_.most_state_room = outside.most_state_room;
    limits_.host_state_fraction = outside.host_state_fraction;
    for (const auto& stage : stages_) {
      const StateLayout& layout = stage->state_layout();
      layout_.page_bytes += layout.page_bytes;
      layout_.recurrent_bytes += layout.recurrent_bytes;
      layout_.add(StateKind::window, layout.window_page_bytes, layout.window);
      layout_.arithmetic += fmt::format("{} {} {} {}, ", layout.arithmetic, layout.page_bytes, layout.recurrent_bytes,
                                        layout.window_page_bytes);
      limits_.step_tokens = std::min(limits_.step_tokens, stage->limits().step_tokens);
      limits_.step_drafts = std::min(limits_.step_drafts, stage->limits().step_drafts);
      limits_.weight_bytes += stage->limits().weight_bytes;
      limits_.scratch_bytes += stage->limits().scratch_bytes;
    }
    if (experts_) limits_.fewest_prompt_tokens = limits_.step_tokens;
  }

  std::unique_ptr<StateMemory> reserve_state(StateKind kind, size_t blocks, size_t extra_bytes) override {
    if (stages_.size() == 1) return stages_[0]->reserve_state(kind, blocks, extra_bytes);
    return std::make_unique<ChainMemory>(stages_, kind, StateMemory::Shape{layout_.bytes(kind), extra_bytes, blocks});
  }

  std::span<const std::span<float>> run(std::span<const Chunk> chunks) override {
    if (stages_.size() == 1) return stages_[0]->run(chunks);
    for (size_t stage = 0;; ++stage) {
      const auto results = stages_[stage]->run(chunks_for(stage, chunks));
      if (stage + 1 == stages_.size()) return results;
      rows_.clear();
      for (const std::span<float> row : results) rows_.insert(rows_.end(), row.begin(), row.end());
    }
  }

  void accept(std::span<const int> counts) override {
    for (const auto& stage : stages_) stage->accept(counts);
  }

  std::span<float> maxima(int output) override { return stages_.back()->maxima(output); }
  [[nodiscard]] std::span<const float> hidden(int output) const override { return stages_.back()->hidden(output); }

  [[nodiscard]] ExpertTraffic expert_traffic() const override {
    ExpertTraffic traffic = experts_ ? experts_->traffic() : ExpertTraffic{};
    for (const auto& stage : stages_) {
      const ExpertTraffic own = stage->expert_traffic();  // a stage on the CPU tells of `experts_` too
      traffic = traffic + ExpertTraffic{.chosen = own.chosen, .on_device = own.on_device, .uploaded = own.uploaded};
    }
    return traffic;
  }

  void rest() override {
    for (const auto& stage : stages_) stage->rest();
    rows_ = std::vector<float>();
  }

 private:
  static std::span<std::byte* const> names(std::span<std::byte* const> blocks, size_t stage,
                                           std::vector<std::byte*>& table) {
    table.clear();
    for (std::byte* block : blocks) table.push_back(block != nullptr ? ChainMemory::name(block, stage) : nullptr);
    return table;
  }

  std::span<const Chunk> chunks_for(size_t stage, std::span<const Chunk> chunks) {
    chunks_.assign(chunks.begin(), chunks.end());
    tables_.resize(2 * chunks.size());
    const float* rows = rows_.data();
    for (size_t i = 0; i < chunks_.size(); ++i) {
      Chunk& chunk = chunks_[i];
      chunk.pages = names(chunk.pages, stage, tables_[2 * i]);
      chunk.windows = names(chunk.windows, stage, tables_[2 * i + 1]);
      if (chunk.recurrent != nullptr) chunk.recurrent = ChainMemory::name(chunk.recurrent, stage);
      if (stage + 1 < stages_.size()) chunk.outputs = static_cast<int>(chunk.tokens.size());
      if (stage > 0)
        chunk.rows = std::exchange(rows, rows + chunk.tokens.size() * stages_[stage - 1]->limits().vocabulary);
    }
    return chunks_;
  }

  Stages stages_;
  std::shared_ptr<const cpu::ExpertStream> experts_;
  std::vector<Chunk> chunks_;
  std::vector<std::vector<std::byte*>> tables_;  // [chunk][pages, windows]
  std::vector<float> rows_;                      // from the stage before
};

}  // namespace

std::unique_ptr<Runner> chain(Stages stages, const RunnerLimits& outside,
                              std::shared_ptr<const cpu::ExpertStream> experts) {
  return std::make_unique<Chain>(std::move(stages), outside, std::move(experts));
}

}  // namespace hone::place
