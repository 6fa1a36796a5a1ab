#include <algorithm>
#include <bit>

#include "backend/gpu/kernels/matmul.h"
#include "base/numbers.h"

namespace hone::gpu {
namespace {

constexpr int kChoicesAt = 512;  // in shared memory
constexpr int kLargestPrologue = 24 << 10;

int tile_of(const Target& target, const MatmulSpec& spec) {
  return target.workload == Workload::one || spec.routing != MatmulSpec::Routing::dense ? 1 : kFewTokens;
}

int prologue_bytes(const Target& target, const MatmulSpec& spec) {
  return (spec.lists ? kFewTokens : tile_of(target, spec)) *
         row_bytes(GemvKernel::input_form(*spec.weight), spec.input_width());
}

int prologue_at(const MatmulSpec& spec) {
  return round_up(kChoicesAt + std::max(16 * spec.used(), 4 * spec.list_capacity), 128);
}

// CUDA always has the instruction.
bool lacks_byte_dot(const Properties& device) { return device.api != Api::cuda && !device.features.byte_dot; }

// In one row's sum.
int summed_units(const MatmulSpec& spec) {
  const TypeInfo& type = type_info(spec.weight->type);
  return spec.input_width() / (type.quantised() ? 32 : 16 / type.block_bytes);
}

double bytes_of(const MatmulSpec& spec) {
  return 1.0 * spec.sides() * spec.heads() * spec.used() * spec.weight->rows *
         static_cast<double>(spec.weight->row_bytes());
}

}  // namespace

double GemvKernel::bytes() const {
  double total = 0;
  for (const MatmulSpec& part : parts_) total += bytes_of(part);
  return total;
}

// The parts share the device in proportion to their bytes. Few long rows take teams wider than a subgroup.
GemvKernel::Division GemvKernel::division(const MatmulSpec& spec, const Settings& settings) const {
  const int lists =
      spec.heads() * spec.rows_each() * (spec.lists_by_expert ? 2 : 1);  // that run side by side, at the least
  const double blocks = settings[Knob::split] * device().units * bytes_of(spec) / bytes() / lists;
  const int threads = settings[Knob::threads];
  const int units = summed_units(spec);
  int team = std::clamp(static_cast<int>(std::bit_floor<unsigned>(units)), 8, device().lanes);
  const auto pass_rows = [&] { return threads / team * settings[Knob::tile]; };
  while (team < threads && 2 * team <= units && ceil_div(spec.result_width(), pass_rows()) < blocks / 3) team *= 2;
  const auto passes = static_cast<int>(spec.result_width() / (std::max(blocks, 1.0) * pass_rows()) + 0.99);
  return {team, std::max(passes, 1) * pass_rows()};
}

Form GemvKernel::input_form(const Matrix& weight) {
  return type_info(weight.type).quantised() ? Form::bytes : Form::floats;
}

bool GemvKernel::takes_prologue(const Target& target, const MatmulSpec& spec) {
  const int room = std::min(kLargestPrologue, target.device->shared_bytes - prologue_at(spec));
  // Few lists have more than one or two entries.
  const bool brief = spec.lists ? spec.routing == MatmulSpec::Routing::scatter : tile_of(target, spec) == 1;
  return target.workload < Workload::batch && brief && spec.heads() == 1 && prologue_bytes(target, spec) <= room;
}

bool GemvKernel::joins(const MatmulSpec& spec) const {
  if (tile_of(target(), spec) != tile_of(target(), parts_[0])) return false;  // one would pay for the other's registers
  return std::ranges::all_of(parts_, [&](const MatmulSpec& part) {
    return !part.router.logits || !spec.router.logits || part.router.experts == spec.router.experts;
  });
}

std::vector<Choices> GemvKernel::choices(Workload /*workload*/) const {
  int subgroups = 0;  // if each took one row
  int loads = 0;      // that one could have in flight
  for (const MatmulSpec& part : parts_) {
    subgroups += part.heads() * part.result_width();
    loads = std::max(loads, part.sides());
  }
  const bool one = tile_of(target(), parts_[0]) == 1;
  const bool listed = static_cast<bool>(parts_[0].lists);
  int rows = 2 / loads;
  if (listed && summed_units(parts_[0]) <= device().lanes) rows *= 2;
  // In floats, converting the activations takes as long as a row does.
  const int most_rows = lacks_byte_dot(device()) ? 4 / loads : 2;
  if (one && !listed) rows = subgroups >= 64 * device().units ? most_rows : 1;
  const int unroll = std::max(1, 4 / (rows * loads));
  return {{Knob::threads, {one && !listed && device().api != Api::metal ? 512 : 256, 128, 256, 512, 1024}},
          {Knob::tile, {rows, 1, 2, 4}},
          {Knob::unroll, {unroll, 1, 2, 4}},
          {Knob::split, {2, 1, 2, 4, 8}},
          {Knob::prefetch, {device().api == Api::cuda ? 128 : 0, 0, 128}}};
}

bool GemvKernel::allows(const Settings& settings) const {
  return settings[Knob::tile] * settings[Knob::unroll] <= (tile_of(target(), parts_[0]) == 1 ? 8 : 4) &&
         (settings[Knob::prefetch] == 0 || device().api == Api::cuda);
}

Traffic GemvKernel::traffic(const Settings& settings, const StepSize& step) const {
  const auto largest = std::ranges::max_element(parts_, {}, &MatmulSpec::token_macs);
  const bool dots = type_info(largest->weight->type).quantised() && !lacks_byte_dot(device());
  return traffic_of(step.tokens, dots ? Unit::int8_dots : Unit::floats, [&](const MatmulSpec& part) {
    // A list's entries take turns at weights that fit the registers, and otherwise read them again.
    const bool kept = part.lists && summed_units(part) <= settings[Knob::unroll] * division(part, settings).team;
    const int tile = kept ? part.list_capacity - 1 : tile_of(target(), part);
    const int whole = step.tokens / tile;
    return whole * bytes_read(part, tile, tile) + bytes_read(part, step.tokens % tile, tile);
  });
}

Code GemvKernel::code(const Settings& settings) const {
  Code code = ranged_code("gemv.h", settings[Knob::threads]);
  code.define("ROWS", settings[Knob::tile]);
  code.define("UNROLL", settings[Knob::unroll]);
  code.define("ROW_QUADS", 1);
  const bool many = tile_of(target(), parts_[0]) > 1;
  if (many && code.threads <= 256) code.define("RESIDENT_BLOCKS", 512 / code.threads);
  code.define("TOKEN_RUN", many && !lacks_byte_dot(device()) ? kTokenRun : 1);
  code.define("FLOAT_DOT", lacks_byte_dot(device()) ? 1 : 0);

  for (const MatmulSpec& part : parts_) {
    const auto [team, block_rows] = division(part, settings);
    const int tile = tile_of(target(), part);
    const int blocks = ceil_div(part.result_width(), block_rows);
    if (part.lists_by_expert) {
      code.call("Gemv", "gemv", blocks, {}, {.each = part.weight->count});
      code.set("experts", part.weight->count);
    } else {
      code.call("Gemv", "gemv", blocks, target().each(tile), {.each = part.heads() * part.rows_each()});
      if (part.heads() > 1) code.set("experts", part.heads());
    }
    code.define("TOKENS", tile);
    code.define("SIDES", part.sides());
    code.define("USED", part.used());
    code.define("EXPERTS_EACH", ceil_div(part.weight->count, device().lanes));
    describe(code, part, 1.0 * block_rows / part.result_width());
    code.set("tile", tile);
    code.set("team", team);
    code.set("block_rows", block_rows);
    // More than the cache holds would push itself out.
    code.set("prefetch_stride", bytes() < 32 * kMiB ? settings[Knob::prefetch] : 0);
    if (part.router.logits && !part.choices) part.router.describe(code, "router");

    const Form form = input_form(*part.weight);
    code.set_rows("x", form, part.heads() * part.input_width());
    code.pass("x.rows", part.x);
    code.reserve_shared(prologue_at(part));
    if (!part.prologue) continue;
    code.set("prologue", true);
    code.set("early", part.early);
    code.set("x.in_shared", true);
    code.assign("x.rows", "Address(" + std::to_string(prologue_at(part)) + ")");
    code.reserve_shared(prologue_at(part) + prologue_bytes(target(), part));
    part.prologue->describe(code, "row");
  }
  return code;
}

}  // namespace hone::gpu
