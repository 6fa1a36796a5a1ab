
#include "backend/gpu/kernels/matmul.h"
#include "base/numbers.h"

namespace hone::gpu {
namespace {

constexpr int kStagedRowBytes = 144;
constexpr int kTurns = 4;  // so that a favourite expert does not hold up the launch

struct Tiling {
  int row_tiles = 0;  // of a subgroup; 0 if the block cannot be divided
  int token_tiles = 0;
};

// The squarest, which loads the fewest tiles.
Tiling tiling(const Properties& device, const Settings& settings) {
  const int subgroups = settings[Knob::threads] / device.lanes;
  Tiling best;
  for (int across = 1; across <= subgroups; across *= 2) {
    const Tiling t{settings[Knob::vectors] / device.tile / across,
                   settings[Knob::tile] / device.tile * across / subgroups};
    if (t.row_tiles < 2 || t.token_tiles < 1) continue;
    if (best.row_tiles == 0 || t.row_tiles + t.token_tiles <= best.row_tiles + best.token_tiles) best = t;
  }
  return best;
}

}  // namespace

bool GemmKernel::serves(const Target& target, const Matrix& weight) {
  return target.workload == Workload::chunk && target.device->tile > 0 && weight.columns % 32 == 0;
}

bool GemmKernel::joins(const MatmulSpec& spec) const { return spec.lists == parts_[0].lists; }

std::vector<Choices> GemmKernel::choices(Workload /*workload*/) const {
  return {{Knob::threads, {256, 128}},
          {Knob::tile, {128, 64, 32}},
          {Knob::vectors, {128, 64, 256}},
          {Knob::stages, {2, 1}}};
}

bool GemmKernel::allows(const Settings& settings) const {
  constexpr int kMostSums = 128;  // in a thread's registers
  const int threads = settings[Knob::threads];
  return tiling(device(), settings).row_tiles > 0 && 2 * settings[Knob::vectors] >= threads &&
         settings[Knob::vectors] * settings[Knob::tile] <= kMostSums * threads;
}

Code GemmKernel::code(const Settings& settings) const {
  const int rows = settings[Knob::vectors];
  const int tokens = settings[Knob::tile];
  const auto [row_tiles, token_tiles] = tiling(device(), settings);
  Code code = ranged_code("gemm.h", settings[Knob::threads]);
  code.define("BLOCK_ROWS", rows);
  code.define("BLOCK_TOKENS", tokens);
  code.define("ROW_TILES", row_tiles);
  code.define("TOKEN_TILES", token_tiles);
  code.define("STAGES", settings[Knob::stages]);
  code.reserve_shared(settings[Knob::stages] * (rows + tokens) * kStagedRowBytes);
  code.reserve_shared(code.threads / device().lanes * device().tile * (8 * device().tile + 16));

  for (const MatmulSpec& part : parts_) {
    const int blocks = ceil_div(part.weight->rows * part.sides(), rows);
    if (part.lists) {
      code.call("Gemm", "gemm", blocks, {.each = part.weight->count}, {.each = kTurns});
      code.pass("choices", part.choices);
      code.pass("lists", part.lists);
      code.set("capacity", part.list_capacity);
      code.set("turns", kTurns);
    } else {
      code.call("Gemm", "gemm", blocks, target().each(tokens));
    }
    describe(code, part, 1.0 * rows / (part.weight->rows * part.sides()));
    code.pass("x", part.x);
    code.set("half_result", part.half_result);
  }
  return code;
}

}  // namespace hone::gpu
