#include <algorithm>

#include "backend/gpu/kernels/matmul.h"
#include "base/numbers.h"

namespace hone::gpu {
namespace {

// Bytes of a staged row: 64 columns, and then their factors or padding. An odd multiple of 16 keeps rows in different
// banks.
int staged_row_bytes(const MatmulSpec& spec) {
  const Scheme& scheme = type_info(spec.weight->type).scheme;
  return spec.x.form == Form::halves ? 144 : scheme.group == 16 && scheme.has_min ? 112 : 80;
}

}  // namespace

bool GemmKernel::serves(const Target& target, const Matrix& weight) {
  return target.workload >= Workload::batch && !target.exact && target.device->tile > 0 && weight.columns % 32 == 0;
}

// In bytes, the scales bind: at 340 multiply-adds a cycle, a multiprocessor is faster than a GeForce's halves can be,
// and slower than an H100's are.
int GemmKernel::default_bits(const Properties& device) { return device.quick_halves ? 16 : 8; }

Form GemmKernel::input_form(const Target& target, const Matrix& weight, int bits) {
  const bool int8 = (bits != 0 ? bits : default_bits(*target.device)) == 8;
  return int8 && target.device->api == Api::cuda && type_info(weight.type).quantised() ? Form::bytes : Form::halves;
}

bool GemmKernel::joins(const MatmulSpec& spec) const {
  return spec.lists == parts_[0].lists && spec.heads() == parts_[0].heads() && spec.x.form == parts_[0].x.form;
}

// The squarest, which loads the fewest tiles. To give bytes, a subgroup needs whole units of its results.
GemmKernel::Tiling GemmKernel::tiling(const Settings& settings) const {
  const int subgroups = settings[Knob::threads] / settings[Knob::split] / device().lanes;
  int fewest_rows = 2 * device().tile;
  for (const MatmulSpec& part : parts_) {
    if (part.result.form == Form::bytes) fewest_rows = std::max(fewest_rows, 32 * part.sides());
  }
  Tiling best;
  for (int across = 1; across <= subgroups; across *= 2) {
    const Tiling t{settings[Knob::vectors] / device().tile / across,
                   settings[Knob::tile] / device().tile * across / subgroups};
    if (t.row_tiles * device().tile < fewest_rows || t.token_tiles < 1) continue;
    // In bytes, a subgroup holds all its token tiles at once.
    const int margin = in_bytes() ? 1 : 0;
    if (best.row_tiles == 0 || t.row_tiles + t.token_tiles + margin <= best.row_tiles + best.token_tiles) best = t;
  }
  return best;
}

// In a batch an expert has few tokens. A dense matrix may have too few rows to give every multiprocessor a block of
// 128, so it takes narrower blocks, whose threads split K.
std::vector<Choices> GemmKernel::choices(Workload /*workload*/) const {
  int rows = 0;
  for (const MatmulSpec& part : parts_) rows += part.weight->rows * part.sides();
  const bool batch = target().workload == Workload::batch;
  const bool short_lists = batch && parts_[0].lists;
  const int each = batch && !parts_[0].lists ? rows / device().units : 128;
  const int block_rows = each >= 128 ? 128 : each >= 48 ? 64 : 32;
  return {{Knob::threads, {short_lists ? 128 : 256, 256, 128}},
          {Knob::tile, {short_lists ? 32 : 128, 128, 64, 32}},
          {Knob::vectors, {block_rows, 128, 64, 32, 256}},
          {Knob::stages, {2, 1}},
          {Knob::split, batch ? std::vector{128 / block_rows, 1, 2, 4} : std::vector{1}}};
}

bool GemmKernel::allows(const Settings& settings) const {
  const int most_sums = in_bytes() ? 64 : 128;  // in a thread's registers
  const int threads = settings[Knob::threads] / settings[Knob::split];
  return tiling(settings).row_tiles > 0 && 8 * settings[Knob::tile] >= threads &&
         settings[Knob::vectors] * settings[Knob::tile] <= most_sums * threads;
}

Traffic GemmKernel::traffic(const Settings& settings, const StepSize& step) const {
  const Unit halves = device().features.matrices ? Unit::half_matrices : Unit::floats;
  return traffic_of(step.tokens, in_bytes() ? Unit::int8_matrices : halves,
                    [&](const MatmulSpec& part) { return bytes_read(part, step.tokens, settings[Knob::tile]); });
}

Code GemmKernel::code(const Settings& settings) const {
  const int rows = settings[Knob::vectors];
  const int tokens = settings[Knob::tile];
  const bool batch = target().workload == Workload::batch;
  const auto [row_tiles, token_tiles] = tiling(settings);
  Code code = ranged_code(in_bytes() ? "gemm_bytes.h" : "gemm_halves.h", settings[Knob::threads]);
  code.define("BLOCK_ROWS", rows);
  code.define("BLOCK_TOKENS", tokens);
  code.define("ROW_TILES", row_tiles);
  code.define("TOKEN_TILES", token_tiles);
  code.define("STAGES", settings[Knob::stages]);
  code.define("SLICES", settings[Knob::split]);
  code.define("TOKEN_PIECES", in_bytes() ? 2 : 8);
  // While one block waits at a barrier, another multiplies.
  if (in_bytes()) code.define("RESIDENT_BLOCKS", 2);
  code.reserve_shared(code.threads / device().lanes * device().tile * (4 * device().tile * row_tiles + 16));

  for (const MatmulSpec& part : parts_) {
    code.define("STAGED_ROW", staged_row_bytes(part));
    code.reserve_shared(settings[Knob::split] * settings[Knob::stages] * (rows + tokens) * staged_row_bytes(part));
    const int blocks = ceil_div(part.weight->rows * part.sides(), rows);
    if (part.lists) {
      code.call("Gemm", "gemm", blocks, {}, {Operand::count(target().rows), tokens, part.used(), part.weight->count});
      code.set("experts", part.weight->count);
    } else {
      code.call("Gemm", "gemm", blocks, target().each(tokens), {.each = part.heads()});
    }
    describe(code, part, 1.0 * rows / (part.weight->rows * part.sides()));
    code.pass_rows("x", part.x, part.heads() * part.weight->columns);
    code.set("ragged", batch || part.lists);
  }
  return code;
}

}  // namespace hone::gpu
