#include "backend/gpu/kernels/attention.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/numbers.h"
#include "graph/runner.h"

namespace hone::gpu {
namespace {

constexpr int kExchangeAt = 512;  // in shared memory

class AttentionKernel : public Kernel {
 public:
  AttentionKernel(const Target& target, const AttentionSpec& spec, int query_bits)
      : Kernel(target), spec_(spec), query_bits_(query_bits) {}

 protected:
  [[nodiscard]] std::string shape() const {
    constexpr std::array kMasks{"", ", whole images", ", bidirectional"};
    return fmt::format("{}/{}x{}, {} bits{}{}", spec_.op.heads, spec_.op.kv_heads, spec_.op.head_size, spec_.bits,
                       kMasks[static_cast<int>(spec_.op.mask)],
                       spec_.op.window > 0 ? fmt::format(", within {}", spec_.op.window) : "");
  }

  void describe_cache(Code& code) const { describe_cache(code, "cache.", spec_, query_bits_); }

  static void describe_cache(Code& code, const std::string& field, const AttentionSpec& spec, int query_bits) {
    code.set(field + "heads", spec.op.heads);
    code.set(field + "kv_heads", spec.op.kv_heads);
    code.set(field + "head_size", spec.op.head_size);
    code.set(field + "size", spec.size());
    code.set(field + "bits", spec.bits);
    code.set(field + "query_bits", query_bits);
    code.set(field + "keys_only", spec.keys_only);
    code.set(field + "window", spec.op.window);
    code.set(field + "looks_ahead", spec.op.mask != op::Attention::Mask::causal);
    code.set(field + "symmetric", spec.op.mask == op::Attention::Mask::bidirectional && spec.op.window > 0);
    code.pass(field + "at", Operand::number(spec.page_at), "int");
  }

  AttentionSpec spec_;
  int query_bits_;
};

class StoreKvKernel final : public AttentionKernel {
 public:
  using AttentionKernel::AttentionKernel;

  [[nodiscard]] Code code(const Settings& /*settings*/) const override {
    const int team = spec_.size() / 4;
    Code code("attention_store_merge.h", std::max(team, 128));
    code.reserve_shared(kExchangeAt + 16 * code.threads);
    for (int role = 0; role < std::ssize(spec_.inputs); ++role) {
      const int heads = role == 0 ? spec_.op.heads : spec_.op.kv_heads;
      code.call("StoreKv", "store_kv", ceil_div(heads, code.threads / team), target().each(1));
      describe_cache(code);
      code.set("role", role);
      code.set("scale", spec_.op.scale);
      spec_.inputs[role].describe(code, "row", team);
      code.pass("tokens", Operand::table(spec_.tokens()));
      if (role == 0) code.pass_result("queries", spec_.queries);
    }
    return code;
  }

  [[nodiscard]] Cost cost(int tokens, int /*depth*/) const override {
    const double read = 4.0 * (spec_.op.heads + 2 * spec_.op.kv_heads) * spec_.op.head_size;
    const double queries = spec_.op.heads * (spec_.size() * query_bits_ / 8.0);
    return {.bytes = tokens * (read + queries + static_cast<double>(spec_.page_bytes()) / kPageTokens)};
  }

 private:
  [[nodiscard]] std::string description() const override { return "store kv " + shape(); }
};

// Its spec is that of sparse attention.
class SelectKernel final : public AttentionKernel {
 public:
  using AttentionKernel::AttentionKernel;

  [[nodiscard]] Code code(const Settings& /*settings*/) const override {
    const AttentionSpec indexer = spec_.second();
    Code code("indexer.h", 256);
    code.define("KEPT_BLOCKS", spec_.op.indexer.blocks);
    code.define("INDEX_HEADS", indexer.op.heads);
    code.reserve_shared(kExchangeAt + 8 * (3 * spec_.op.indexer.blocks + code.threads));
    code.call("Indexer", "select_blocks", 1, target().each(1));
    describe_cache(code, "cache.", indexer, 32);
    code.pass("tokens", Operand::table(Count::tokens));
    code.pass("pages", Operand::table(Count::pages));
    code.pass("queries", spec_.second_queries);
    code.pass_result("selected", spec_.selected);
    return code;
  }

  [[nodiscard]] Cost cost(int tokens, int depth) const override {
    const double blocks = 1.0 * depth / op::Attention::Indexer::kBlock;
    return {.bytes = blocks * spec_.second().head_bytes() / kPageTokens,
            .float_macs = tokens * spec_.op.cost(depth).float_macs};
  }

 private:
  [[nodiscard]] std::string description() const override { return "select blocks " + shape(); }
};

class MergeKernel final : public AttentionKernel {
 public:
  using AttentionKernel::AttentionKernel;

  [[nodiscard]] Code code(const Settings& settings) const override {
    Code code = ranged_code("attention_store_merge.h", settings[Knob::threads]);
    code.merges = true;
    code.split_policy.window = spec_.op.window;
    const int teams = code.threads / (spec_.size() / 4);
    const int ways = for_many() ? 1 : teams;
    code.define("ROW_QUADS", 1);
    code.reserve_shared(kExchangeAt + 16 * code.threads + 8 * teams);
    code.call("Merge", "merge", ceil_div(spec_.op.heads, teams / ways), target().each(1));
    describe_cache(code);
    code.set("ways", ways);
    code.pass("tokens", Operand::table(spec_.tokens()));
    code.pass("partials", spec_.partials);
    code.pass_if("has_sinks", "sinks", spec_.sinks);
    code.pass_result_rows("result", spec_.result, spec_.op.heads * spec_.op.head_size);
    return code;
  }

  [[nodiscard]] Cost cost(int tokens, int /*depth*/) const override {
    return {.bytes = tokens * (spec_.partial_row_bytes() + 4.0 * spec_.op.heads * spec_.op.head_size)};
  }

 private:
  [[nodiscard]] std::string description() const override { return "merge splits " + shape(); }
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override {
    return {{Knob::threads, {for_many() ? 256 : 512, 128, 256, 512, 1024}}};
  }
  [[nodiscard]] bool allows(const Settings& settings) const override {
    return 4 * settings[Knob::threads] >= spec_.size();
  }
};

// What the flash attention kernels have in common.
class FlashAttention : public AttentionKernel {
 public:
  using AttentionKernel::AttentionKernel;

  [[nodiscard]] Cost cost(int tokens, int depth) const final {
    return cost_over(tokens, spec_.op.indexed(depth - window_start(depth, spec_.op.window)));
  }

  // Each block reads its pages for itself.
  [[nodiscard]] Traffic traffic(const Settings& settings, const StepSize& step) const final {
    const Code made = code(settings);
    const int tokens = ceil_div(step.tokens, step.sequences);
    const Cost each = cost(tokens, step.depth + (tokens + 1) / 2);
    const int passes = ceil_div(tokens, made.split_policy.tokens) * made.calls()[0].blocks / spec_.op.kv_heads;
    const Unit unit = query_bits_ == 8 ? Unit::int8_matrices : query_bits_ == 16 ? Unit::half_matrices : Unit::floats;
    return {0, each.bytes * step.sequences * passes, each.integer_macs * step.sequences, unit};
  }

 protected:
  [[nodiscard]] Cost cost_over(int tokens, int positions) const {
    return {.bytes = static_cast<double>(spec_.page_bytes()) * positions / kPageTokens,
            .integer_macs = 2.0 * tokens * positions * spec_.op.heads * spec_.op.head_size};
  }

  [[nodiscard]] std::string description() const final { return "flash attention " + shape(); }

  // A block takes `rows` pairs of a token and a head.
  void call(Code& code, const Settings& settings, int rows, int least_pages) const {
    const int group = spec_.group(rows);
    const int blocks = spec_.op.heads / group;
    if (!device().features.split_attention) least_pages = kMostPages;
    code.split_policy = {spec_.op.sparse() ? 1 : rows / group,
                         std::max(1, settings[Knob::split] * device().units / blocks), least_pages, spec_.slots,
                         spec_.op.window};
    code.split_policy.op = &spec_.op;
    code.split_policy.page_load = load_of(cost_over(0, kPageTokens), device());
    code.split_policy.token_load = load_of({.integer_macs = cost_over(1, kPageTokens).integer_macs}, device());
    code.call("Attention", "flash_attention", blocks, {Operand::count(spec_.splits()), 1});
    describe_cache(code);
    code.set("group", group);
    code.pass("queries", spec_.queries);
    code.pass("splits", Operand::table(spec_.splits()));
    code.pass("pages", Operand::table(Count::pages));
    code.pass_result("partials", spec_.partials);
  }
};

class PlainFlashAttention final : public FlashAttention {
 public:
  using FlashAttention::FlashAttention;

  [[nodiscard]] Code code(const Settings& settings) const override {
    const int rows = settings[Knob::tile];
    Code code = ranged_code("attention_plain.h", settings[Knob::threads]);
    code.define("QUERY_ROWS", rows);
    code.define("CHANNELS_EACH", ceil_div(spec_.size(), code.threads));
    code.define("ROWS_EACH", rows / ceil_div(code.threads, spec_.size()));
    const int rope = spec_.op.latent() ? spec_.second().size() : 0;
    code.reserve_shared(4 * rows * (2 * kPageTokens + 1 + spec_.size() + rope) +
                        (spec_.op.sparse() ? 4 * kPageTokens : 0));
    call(code, settings, rows, 2);
    if (spec_.op.latent()) {
      describe_cache(code, "rope.", spec_.second(), 32);
      code.pass("rope_queries", spec_.second_queries);
    }
    code.set("blocks", spec_.op.indexer.blocks);
    code.pass("selected", spec_.selected);
    return code;
  }

 private:
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override {
    return {{Knob::threads, {256, 128}}, {Knob::tile, {for_many() ? 16 : 8, 4, 8, 16, 32}}, {Knob::split, {4, 2, 8}}};
  }
  [[nodiscard]] bool allows(const Settings& settings) const override {
    const int weighing = 8 * settings[Knob::tile];
    return weighing >= device().lanes && weighing <= settings[Knob::threads];
  }
};

class TiledFlashAttention final : public FlashAttention {
 public:
  using FlashAttention::FlashAttention;

  [[nodiscard]] Code code(const Settings& settings) const override {
    const int rows = settings[Knob::tile];
    const int tile = device().tile;
    const Tiling tiles = tiling(settings);
    Code code = ranged_code("attention_tiled.h", settings[Knob::threads]);
    code.define("SIZE", spec_.size());
    code.define("CACHE_BITS", spec_.bits);
    code.define("QUERY_ROWS", rows);
    code.define("ROW_TILES", tiles.rows);
    code.define("COLUMN_TILES", tiles.columns);
    code.define("STAGED_BANDS", settings[Knob::stages]);
    const int scores = std::max(rows * 272, code.threads / device().lanes * tile * (4 * tile + 16));
    code.reserve_shared(768 + rows * (4 + 2 * spec_.size() + 16 + 144) + settings[Knob::stages] * 64 * 144 + scores);
    call(code, settings, rows, 4);
    return code;
  }

 private:
  struct Tiling {
    int rows = 0;  // tiles of a subgroup; 0 if the scores cannot be divided
    int columns = 0;
  };

  // The squarest, which loads the fewest tiles.
  [[nodiscard]] Tiling tiling(const Settings& settings) const {
    Tiling tiles{settings[Knob::tile] / device().tile, kPageTokens / device().tile};
    for (int subgroups = settings[Knob::threads] / device().lanes; subgroups > 1; subgroups /= 2) {
      (tiles.columns > tiles.rows ? tiles.columns : tiles.rows) /= 2;
    }
    return tiles;
  }

  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override {
    const int stages = spec_.size() > 64 && !for_many() ? 2 : 1;
    return {{Knob::threads, {for_many() ? 256 : 128, 64, 128, 256}},
            {Knob::tile, {for_many() ? 32 : device().tile, 8, 16, 32, 64}},
            {Knob::stages, {stages, 1, 2, 4}},
            {Knob::split, {2, 1, 4}}};
  }

  [[nodiscard]] bool allows(const Settings& settings) const override {
    constexpr int kMostSums = 64;  // in a thread's registers
    const int team = settings[Knob::threads] / settings[Knob::tile];
    return tiling(settings).rows > 0 && team <= std::min(device().lanes, 16) && spec_.size() <= kMostSums * team &&
           64 * settings[Knob::stages] <= spec_.size();
  }
};

class CudaFlashAttention final : public FlashAttention {
 public:
  using FlashAttention::FlashAttention;

  [[nodiscard]] Code code(const Settings& settings) const override {
    Code code = ranged_code("attention_cuda.h", settings[Knob::threads]);
    const int warps = code.threads / 32;
    code.define("SIZE", spec_.size());
    code.define("CACHE_BITS", spec_.bits);
    code.define("STAGES", settings[Knob::stages]);
    code.define("PREFETCH_STRIDE", settings[Knob::prefetch]);
    code.define("BANDS", for_many() ? 2 : settings[Knob::tile] / 8);
    code.define("WIDE", for_many() ? 1 : 0);
    const int queries = warps * 16 * spec_.size() * query_bits_ / 8;
    code.reserve_shared(for_many() ? queries + settings[Knob::stages] * spec_.head_bytes()
                                   : warps * 16 * 8 + std::max(queries, warps * 16 * 72 * 4));
    call(code, settings, for_many() ? 16 * warps : settings[Knob::tile], 4);
    return code;
  }

 private:
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override {
    // Two narrow blocks hide each other's barriers, where both fit. With other caches they spill.
    const bool two_fit =
        spec_.bits == 8 && 2 * (64 * spec_.size() * query_bits_ / 8 + 2 * spec_.head_bytes()) < device().shared_bytes;
    if (for_many())
      return {{Knob::threads, {two_fit ? 128 : 256, 256, 128}}, {Knob::stages, {2, 1, 0}}, {Knob::split, {1, 2, 4}}};
    return {
        {Knob::threads, {256, 128, 64}}, {Knob::tile, {8, 16}}, {Knob::split, {1, 2, 4}}, {Knob::prefetch, {128, 0}}};
  }
};

class MetalFlashAttention final : public FlashAttention {
 public:
  using FlashAttention::FlashAttention;

  [[nodiscard]] Code code(const Settings& settings) const override {
    Code code = ranged_code("attention_metal.h", settings[Knob::threads]);
    const int subgroups = code.threads / device().lanes;
    code.define("SIZE", spec_.size());
    code.define("CACHE_BITS", spec_.bits);
    code.define("WIDE", for_many() ? 1 : 0);
    code.reserve_shared(subgroups * 8 * 2 * spec_.size());
    call(code, settings, for_many() ? 8 * subgroups : 8, subgroups);
    return code;
  }

 private:
  // A core needs some 24 subgroups to hide its loads.
  [[nodiscard]] std::vector<Choices> choices(Workload /*workload*/) const override {
    return {{Knob::threads, {128, 64, 256}}, {Knob::split, {6, 2, 4, 12}}};
  }
};

}  // namespace

int AttentionSpec::size() const {
  return std::max(bits == 4 ? 128 : 64, static_cast<int>(std::bit_ceil<unsigned>(op.head_size)));
}

int AttentionSpec::head_bytes() const {
  return (keys_only ? 1 : 2) * kPageTokens * (size() * bits / 8 + (bits <= 8 ? 4 : 0));
}

size_t AttentionSpec::page_bytes() const {
  return size_t{1} * op.kv_heads * head_bytes() + (op.latent() || op.sparse() ? second().head_bytes() : 0);
}

AttentionSpec AttentionSpec::second() const {
  return {.op = op.latent() ? op::Attention{op.heads, 1, op.rope_size, op.scale}
                            : op::Attention{op.indexer.heads, 1, op.indexer.size, 1},
          .bits = op.latent() ? bits : std::max(bits, 16),
          .page_at = page_at + size_t{1} * op.kv_heads * head_bytes(),
          .inputs = second_inputs,
          .queries = second_queries,
          .keys_only = true};
}

int AttentionSpec::group(int rows) const {
  while (op.heads / op.kv_heads % rows != 0) --rows;
  return rows;
}

bool stores_heads_of(const RowProgram& program, const op::Attention& op) {
  return !program.weight || program.run == op.head_size;
}

int query_bits_of(const Target& target, const AttentionSpec& spec) {
  if (target.device->tile == 0 || spec.bits > 16 || spec.size() > 256 || spec.op.latent() || spec.op.sparse())
    return 32;
  if (target.device->api == Api::cuda) return std::max(spec.bits, 8);
  if (target.device->api == Api::metal) return 16;
  return TiledFlashAttention(target, spec, 16).candidates(target.workload).empty() ? 32 : 16;
}

std::vector<std::unique_ptr<Kernel>> attention_kernels(const Target& target, const AttentionSpec& spec) {
  for (const int size : {spec.op.head_size, spec.op.rope_size, spec.op.indexer.size}) {
    if (size % 4 != 0) unsupported(fmt::format("heads of {}", size));
  }
  const int query_bits = query_bits_of(target, spec);
  std::unique_ptr<Kernel> flash;
  if (query_bits == 32) {
    flash = std::make_unique<PlainFlashAttention>(target, spec, query_bits);
  } else if (target.device->api == Api::cuda) {
    flash = std::make_unique<CudaFlashAttention>(target, spec, query_bits);
  } else if (target.device->api == Api::metal) {
    flash = std::make_unique<MetalFlashAttention>(target, spec, query_bits);
  } else {
    flash = std::make_unique<TiledFlashAttention>(target, spec, query_bits);
  }
  std::vector<std::unique_ptr<Kernel>> kernels;
  if (spec.second_queries) kernels.push_back(std::make_unique<StoreKvKernel>(target, spec.second(), 32));
  if (spec.selected) kernels.push_back(std::make_unique<SelectKernel>(target, spec, 32));
  kernels.push_back(std::make_unique<StoreKvKernel>(target, spec, query_bits));
  kernels.push_back(std::move(flash));
  kernels.push_back(std::make_unique<MergeKernel>(target, spec, query_bits));
  return kernels;
}

}  // namespace hone::gpu
