#include <algorithm>
#include <bit>

#include "backend/gpu/kernels/matmul.h"
#include "base/numbers.h"

namespace hone::gpu {
namespace {

constexpr int kChoicesAt = 512;  // in shared memory
constexpr int kLargestPrologue = 24 << 10;

int tile_of(const Target& target, const MatmulSpec& spec) {
  return target.workload == Workload::one || (spec.routing != MatmulSpec::Routing::dense && !spec.lists) ? 1 : kFewTokens;
}

int prologue_at(const MatmulSpec& spec) { return round_up(kChoicesAt + std::max(16 * spec.used(), 4 * kFewTokens), 128); }

// CUDA always has the instruction.
bool lacks_byte_dot(const Properties& device) { return device.api != Api::cuda && !device.features.byte_dot; }

// In one row's sum.
int summed_units(const MatmulSpec& spec) {
  const TypeInfo& type = type_info(spec.weight->type);
  return spec.input_width() / (type.quantised() ? 32 : 16 / type.block_bytes);
}

double bytes_of(const MatmulSpec& spec) {
  return 1.0 * spec.sides() * spec.used() * spec.weight->rows * static_cast<double>(spec.weight->row_bytes());
}

struct Division {
  int team = 0;
  int block_rows = 0;
};

// Into about `blocks`. Few long rows take teams wider than a subgroup.
Division divide(const MatmulSpec& spec, const Settings& settings, int lanes, double blocks) {
  const int threads = settings[Knob::threads];
  const int units = summed_units(spec);
  int team = std::clamp(static_cast<int>(std::bit_floor<unsigned>(units)), 8, lanes);
  const auto pass_rows = [&] { return threads / team * settings[Knob::tile]; };
  while (team < threads && 2 * team <= units && ceil_div(spec.result_width(), pass_rows()) < blocks / 3) team *= 2;
  const auto passes = static_cast<int>(spec.result_width() / (std::max(blocks, 1.0) * pass_rows()) + 0.99);
  return {team, std::max(passes, 1) * pass_rows()};
}

}  // namespace

Form GemvKernel::input_form(const Matrix& weight) {
  return type_info(weight.type).quantised() ? Form::bytes : Form::floats;
}

bool GemvKernel::takes_prologue(const Target& target, const MatmulSpec& spec) {
  const int room = std::min(kLargestPrologue, target.device->shared_bytes - prologue_at(spec));
  const int tile = tile_of(target, spec);
  // Few lists have more than one or two entries.
  return target.workload < Workload::batch && (tile == 1 || spec.routing == MatmulSpec::Routing::scatter) &&
         tile * row_bytes(input_form(*spec.weight), spec.input_width()) <= room;
}

bool GemvKernel::joins(const MatmulSpec& spec) const {
  return std::ranges::all_of(parts_, [&](const MatmulSpec& part) {
    return !part.router.logits || !spec.router.logits || part.router.experts == spec.router.experts;
  });
}

std::vector<Choices> GemvKernel::choices(Workload /*workload*/) const {
  int subgroups = 0;  // if each took one row
  int loads = 0;      // that one could have in flight
  for (const MatmulSpec& part : parts_) {
    subgroups += part.result_width();
    loads = std::max(loads, part.sides());
  }
  const bool one = target().workload == Workload::one;
  // In floats, converting the activations takes as long as a row does.
  const int most_rows = lacks_byte_dot(device()) ? 4 / loads : 2;
  const int rows = !one ? 2 / loads : subgroups >= 64 * device().units ? most_rows : 1;
  const int unroll = std::max(1, (one ? 4 : 2) / (rows * loads));
  return {{Knob::threads, {one && device().api != Api::metal ? 512 : 256, 128, 256, 512, 1024}},
          {Knob::tile, {rows, 1, 2, 4}},
          {Knob::unroll, {unroll, 1, 2, 4}},
          {Knob::split, {2, 1, 2, 4, 8}},
          {Knob::prefetch, {device().api == Api::cuda ? 128 : 0, 0, 32, 64, 128}}};
}

bool GemvKernel::allows(const Settings& settings) const {
  return settings[Knob::tile] * settings[Knob::unroll] <= (target().workload == Workload::one ? 8 : 4) &&
         (settings[Knob::prefetch] == 0 || device().api == Api::cuda);
}

Traffic GemvKernel::traffic(const Settings& /*settings*/, const StepSize& step) const {
  const auto largest = std::ranges::max_element(parts_, {}, &MatmulSpec::token_macs);
  const bool dots = type_info(largest->weight->type).quantised() && !lacks_byte_dot(device());
  return traffic_of(step.tokens, dots ? Unit::int8_dots : Unit::floats, [&](const MatmulSpec& part) {
    const int tile = tile_of(target(), part);
    const int whole = step.tokens / tile;
    return whole * bytes_read(part, tile, tile) + bytes_read(part, step.tokens % tile, tile);
  });
}

Code GemvKernel::code(const Settings& settings) const {
  Code code = ranged_code("gemv.h", settings[Knob::threads]);
  code.define("ROWS", settings[Knob::tile]);
  code.define("UNROLL", settings[Knob::unroll]);
  code.define("ROW_QUADS", 1);
  if (target().workload != Workload::one && code.threads <= 256) code.define("RESIDENT_BLOCKS", 512 / code.threads);
  code.define("FLOAT_DOT", lacks_byte_dot(device()) ? 1 : 0);
  double total_bytes = 0;
  for (const MatmulSpec& part : parts_) total_bytes += bytes_of(part);

  for (const MatmulSpec& part : parts_) {
    const double blocks = settings[Knob::split] * device().units * bytes_of(part) / total_bytes / part.rows_each();
    const auto [team, block_rows] = divide(part, settings, device().lanes, blocks);
    const int tile = tile_of(target(), part);
    code.call("Gemv", "gemv", ceil_div(part.result_width(), block_rows), target().each(part.lists ? 1 : tile),
              {.each = part.rows_each()});
    code.define("TOKENS", tile);
    code.define("SIDES", part.sides());
    code.define("USED", part.used());
    code.define("EXPERTS_EACH", ceil_div(part.weight->count, device().lanes));
    describe(code, part, 1.0 * block_rows / part.result_width());
    code.set("tile", tile);
    code.set("team", team);
    code.set("block_rows", block_rows);
    // More than the cache holds would push itself out.
    code.set("prefetch_stride", total_bytes < 32 * kMiB ? settings[Knob::prefetch] : 0);
    if (part.router.logits && !part.choices) part.router.describe(code, "router");

    const Form form = input_form(*part.weight);
    code.set_rows("x", form, part.input_width());
    code.pass("x.rows", part.x);
    code.reserve_shared(prologue_at(part));
    if (!part.prologue) continue;
    code.set("prologue", true);
    code.set("x.in_shared", true);
    code.assign("x.rows", "Address(" + std::to_string(prologue_at(part)) + ")");
    code.reserve_shared(prologue_at(part) + tile * row_bytes(form, part.input_width()));
    part.prologue->describe(code, "row");
  }
  return code;
}

}  // namespace hone::gpu
