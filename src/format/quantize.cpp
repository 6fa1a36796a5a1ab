#include "format/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/fail.h"
#include "base/half.h"

namespace hone {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

float inverse(float x) { return std::abs(x) > 1e-30F ? 1 / x : 0; }

// A weight is scale * (code - zero) - min.
struct Line {
  float scale = 0;
  float min = 0;
};

// Weights that share a line.
class Group {
 public:
  Group() = default;
  // A large weight's error counts for more: such weights tend to meet large activations.
  Group(const Scheme& scheme, const float* weights) : scheme_(&scheme), x_(weights) {
    float squares = 0;
    for (int i = 0; i < scheme.group; ++i) squares += x_[i] * x_[i];
    const float typical = std::sqrt(squares / static_cast<float>(scheme.group));
    for (int i = 0; i < scheme.group; ++i) importance_[i] = typical + std::abs(x_[i]);
  }

  // Starts from lines that clip the extremes a little, or leave them room, and refits each to the codes that it gives.
  [[nodiscard]] Line best_line() const {
    constexpr int kStarts = 7;
    const auto [least, most] = std::minmax_element(x_, x_ + scheme_->group);
    const float peak = -*least > *most ? *least : *most;
    Line best;
    float best_error = kInfinity;
    for (int start = -kStarts; start <= kStarts; ++start) {
      const float slack = static_cast<float>(start) / kStarts;  // in codes
      const float scale =
          scheme_->has_min ? (*most - std::min(*least, 0.F)) / (top() + slack) : peak / (slack - zero());
      const Line line = refit({scale, scheme_->has_min ? -std::min(*least, 0.F) - scale * slack / 2 : 0});
      if (const float found = error(line); found < best_error) std::tie(best, best_error) = std::pair(line, found);
    }
    return best;
  }

  [[nodiscard]] float error(Line line) const {
    const float per_weight = inverse(line.scale);
    float sum = 0;
    for (int i = 0; i < scheme_->group; ++i) {
      const float miss = line.scale * level(x_[i] + line.min, per_weight) - line.min - x_[i];
      sum += importance_[i] * miss * miss;
    }
    return sum;
  }

  void encode(Line line, uint8_t* codes) const {
    for (int i = 0; i < scheme_->group; ++i)
      codes[i] = static_cast<uint8_t>(level(x_[i] + line.min, inverse(line.scale)) + zero());
  }

 private:
  [[nodiscard]] float top() const { return static_cast<float>((1 << scheme_->code_bits) - 1); }
  [[nodiscard]] float zero() const { return static_cast<float>(scheme_->zero); }

  [[nodiscard]] float level(float x, float per_weight) const {
    const float code = std::min(std::max(x * per_weight + zero() + 0.5F, 0.F), top());
    return static_cast<float>(static_cast<int>(code)) - zero();
  }

  // Weighted least squares. A min is never negative.
  [[nodiscard]] Line refit(Line line) const {
    const float per_weight = inverse(line.scale);
    float n = 0, l = 0, x = 0, ll = 0, lx = 0;  // NOLINT(readability-isolate-declaration): sums of these products
    for (int i = 0; i < scheme_->group; ++i) {
      const float w = importance_[i];
      const float at = level(x_[i] + line.min, per_weight);
      n += w, l += w * at, x += w * x_[i], ll += w * at * at, lx += w * at * x_[i];
    }
    if (const float spread = n * ll - l * l; scheme_->has_min && spread > 1e-4F * n * ll) {
      const Line free{(n * lx - l * x) / spread, (l * lx - ll * x) / spread};
      if (free.min >= 0 && free.scale >= 0) return free;
    }
    return ll > 0 ? Line{lx / ll, 0} : line;
  }

  const Scheme* scheme_ = nullptr;
  const float* x_ = nullptr;
  std::array<float, 32> importance_{};
};

// The groups' scales and mins are themselves quantised. Each takes the best of the nearest few.
Block fit_block(const TypeInfo& type, const float* weights) {
  const Scheme& scheme = type.scheme;
  const int count = type.block / scheme.group;
  std::array<Group, 16> groups;
  std::array<Line, 16> lines;
  Line peak;
  for (int g = 0; g < count; ++g) {
    groups[g] = Group(scheme, weights + ptrdiff_t{g} * scheme.group);
    lines[g] = groups[g].best_line();
    if (std::abs(lines[g].scale) > std::abs(peak.scale)) peak.scale = lines[g].scale;
    peak.min = std::max(peak.min, lines[g].min);
  }

  const int top = std::max(1, (1 << scheme.factor_bits) - 1);
  Block block{};
  block.d = to_f16(peak.scale / static_cast<float>(scheme.scale_zero > 0 ? -scheme.scale_zero : top));
  block.dmin = to_f16(peak.min / static_cast<float>(top));
  const Line unit{from_f16(block.d), from_f16(block.dmin)};
  if (count == 1) groups[0].encode(unit, block.codes.data());

  for (int g = 0; g < count && count > 1; ++g) {
    const auto near = [&](float factor, int offset) { return std::clamp<int>(std::lround(factor) + offset, 0, top); };
    const int min_reach = scheme.has_min ? 1 : 0;
    float best_error = kInfinity;
    Line best;
    for (int s = -1; s <= 1; ++s) {
      for (int m = -min_reach; m <= min_reach; ++m) {
        const int scale = near(lines[g].scale * inverse(unit.scale), scheme.scale_zero + s);
        const int min = near(lines[g].min * inverse(unit.min), m);
        const Line line{unit.scale * static_cast<float>(scale - scheme.scale_zero), unit.min * static_cast<float>(min)};
        const float error = groups[g].error(line);
        if (error >= best_error) continue;
        std::tie(best, best_error, block.scales[g], block.mins[g]) = std::tuple(line, error, scale, min);
      }
    }
    groups[g].encode(best, &block.codes[size_t{1} * g * scheme.group]);
  }
  return block;
}

// Writes the fields of a stored block, in order.
class FieldWriter {
 public:
  explicit FieldWriter(std::byte* stored) : next_(stored) {}

  void put(const auto& value) {
    std::memcpy(next_, &value, sizeof value);
    next_ += sizeof value;
  }

  // `bits` of each value, from bit `shift` on. Each run of bytes holds as many values in its lowest bits, the next as
  // many above those, and so on.
  void pack(std::span<const uint8_t> values, int bits, size_t run, int shift = 0) {
    for (size_t first = 0; first < values.size(); first += run * 8 / bits) {
      for (size_t i = 0; i < run; ++i) {
        unsigned byte = 0;
        for (int low = 0; low < 8; low += bits)
          byte |= (values[first + low / bits * run + i] >> shift & ((1 << bits) - 1)) << low;
        put(static_cast<uint8_t>(byte));
      }
    }
  }

  void put_signed(std::span<const uint8_t> biased) {
    for (const uint8_t value : biased) put(static_cast<uint8_t>(value ^ 0x80));
  }

 private:
  std::byte* next_;
};

void store(const TypeInfo& type, const Block& block, FieldWriter out) {
  const auto codes = std::span(block.codes).first(type.block);
  switch (type.type) {
    case Type::q8_0:
      out.put(block.d);
      return out.put_signed(codes);
    case Type::q5_0:
    case Type::q5_1:
      out.put(block.d);
      if (type.scheme.has_min) out.put(static_cast<uint16_t>(block.dmin ^ 0x8000));  // the stored offset is added
      out.pack(codes, 1, 1, 4);
      return out.pack(codes, 4, 16);
    case Type::q4_k:
    case Type::q5_k:
      out.put(block.d);
      out.put(block.dmin);
      for (const auto& factors : {block.scales, block.mins}) {
        for (int g = 0; g < 4; ++g) out.put(static_cast<uint8_t>(factors[g] | factors[g + 4] >> 4 << 6));
      }
      for (int g = 4; g < 8; ++g) out.put(static_cast<uint8_t>((block.scales[g] & 15) | block.mins[g] << 4));
      if (type.type == Type::q5_k) out.pack(codes, 1, 32, 4);
      return out.pack(codes, 4, 32);
    case Type::q6_k:
      out.pack(codes, 4, 64);
      out.pack(codes, 2, 32, 4);
      out.put_signed(block.scales);
      return out.put(block.d);
    default:
      fail("Hone cannot write {}", type.name);
  }
}

}  // namespace

void quantize(Type type, std::span<const float> weights, std::byte* stored) {
  const TypeInfo& info = type_info(type);
  for (size_t at = 0; at < weights.size(); at += info.block, stored += info.block_bytes)
    store(info, fit_block(info, &weights[at]), FieldWriter(stored));
}

}  // namespace hone
