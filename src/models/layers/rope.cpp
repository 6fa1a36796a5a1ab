#include "models/layers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "base/log.h"

namespace hone {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

int rope_width(const Config& config, int head_size, double fraction) {
  const double width = config.gguf() || config.has(key::kRopeWidth)
                           ? config.count(key::kRopeWidth, head_size)
                           : std::floor(head_size * config.positive(key::kRopeFraction, fraction));
  if (width < 2 || width > head_size || std::fmod(width, 2) != 0) {
    config.invalid(config.gguf() ? key::kRopeWidth : key::kRopeFraction, "it to rotate whole pairs of a head");
  }
  return static_cast<int>(width);
}

// Blends the frequency (amount 0 or less) with the one `factor` times slower (1 or more).
void slow(float& frequency, double factor, double amount) {
  frequency = static_cast<float>(std::lerp(frequency, frequency / factor, std::clamp(amount, 0.0, 1.0)));
}

// Slows the pairs that rotated only a few times in the original context.
void scale_llama3(const Config& config, RopeSettings& rope) {
  const double factor = config.positive(key::kScalingFactor);
  const double few = config.positive(key::kFewTurns);
  const double many = config.positive(key::kManyTurns);
  if (many < few) config.invalid(key::kManyTurns, "no less than low_freq_factor");
  const double original = config.count(key::kOriginalContext);
  for (float& frequency : rope.frequencies) {
    slow(frequency, factor, (many - original * frequency / kTurn) / (many - few));
  }
}

// The same idea, with a ramp over the pairs' indices, and sharper attention to make up for it.
void scale_yarn(const Config& config, double base, double factor, double original, RopeSettings& rope) {
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_with = [&](double turns) { return pairs * std::log(original / (turns * kTurn)) / std::log(base); };

  double first = pair_with(config.positive(key::kYarnFast, 32));
  double last = pair_with(config.positive(key::kYarnSlow, 1));
  if (config.find<bool>(key::kYarnTruncate).value_or(true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  for (int pair = 0; float& frequency : rope.frequencies) {
    slow(frequency, factor, (pair++ - first) / (last == first ? 1e-3 : last - first));
  }

  // DeepSeek's form moves the gain from RoPE to the whole head. Its GGUF has a tenth of the weight.
  const auto gain = [&](double weight) { return 1 + 0.1 * weight * std::log(std::max(factor, 1.0)); };
  const bool tenth = config.architecture() == "deepseek2";
  const double moved = config.find<double>(key::kYarnLogGain).value_or(0) * (tenth ? 10 : 1);
  const double own = config.find<double>(key::kYarnRopeLogGain).value_or(tenth ? moved : config.gguf() ? 1 : 0);
  rope.gain *= config.positive(key::kYarnGain, moved != 0 && own != 0 ? gain(own) / gain(moved) : gain(1));
  rope.head_gain = gain(moved);
}

// LongRoPE has a divisor for each pair, from one of two lists. Transformers changes lists when a text outgrows the
// original context, and starts again. Here, as in llama.cpp, the context that was asked for decides.
void scale_long(Builder& builder, const Config& config, RopeSettings& rope) {
  const double original = config.count(key::kOriginalContext);
  const bool brief = (builder.asked_context > 0 ? builder.asked_context : builder.context) <= original;
  const auto pairs = static_cast<int>(rope.frequencies.size());
  const Key key = brief ? key::kShortFactors : key::kLongFactors;
  const std::vector<float> divisors =
      config.gguf() ? builder.weights.floats(brief ? weight::kShortFactors : weight::kLongFactors, pairs)
                    : config.find<std::vector<float>>(key).value_or(std::vector<float>());
  if (std::ssize(divisors) != pairs) config.invalid(key, "a factor for each pair");
  std::ranges::transform(rope.frequencies, divisors, rope.frequencies.begin(), std::divides());
  if (config.gguf()) return;  // which has the gain worked out
  const double factor = std::max(config.positive(key::kScalingFactor, builder.context / original), 1.0);
  rope.gain = config.positive(key::kYarnGain, std::sqrt(1 + std::log(factor) / std::log(original)));
}

// Empty if the file's scaling is none of those that a user can ask for.
RopeScaling own_scaling(const Config& config, std::string_view name) {
  RopeScaling own;
  if (name != "linear" && name != "yarn") return own;
  own.type = name == "yarn" ? RopeScaling::Type::yarn : RopeScaling::Type::linear;
  own.factor = config.positive(key::kScalingFactor, name == "yarn" ? std::nullopt : std::optional(1.0));
  if (config.has(key::kOriginalContext)) own.original_context = config.count(key::kOriginalContext);
  return own;
}

void stretch(const Config& config, const RopeScaling& own, const RopeScaling& asked, double base, RopeSettings& rope) {
  const RopeScaling::Type type = asked.type.value_or(own.type.value_or(RopeScaling::Type::linear));
  if (type == RopeScaling::Type::none || !(own.given() || asked.given())) return;
  if (!asked.factor && !own.factor)
    return logger().warn(
        "the model names no factor for RoPE scaling, so nothing is stretched; give one with --rope-scale");
  const double factor = asked.factor.value_or(own.factor.value_or(0));
  if (!(factor > 0 && std::isfinite(factor))) fail("the factor of RoPE scaling is {}; give a positive one", factor);
  const double original = asked.original_context.value_or(own.original_context.value_or(rope.context));
  if (original < 1) fail("the original context is {} tokens; give a positive number", original);

  if (type == RopeScaling::Type::yarn) {
    scale_yarn(config, base, factor, original, rope);
  } else {
    for (float& frequency : rope.frequencies) slow(frequency, factor, 1);
  }
  rope.most_context = static_cast<int>(std::clamp<double>(factor * original, rope.context, key::kContext.most));
  // Some files with linear scaling count it in their context, and some do not.
  if (type == RopeScaling::Type::yarn || asked.given()) rope.context = rope.most_context;
}

}  // namespace

RopeSettings plain_rope(double base, int pairs) {
  RopeSettings rope;
  for (int pair = 0; pair < pairs; ++pair)
    rope.frequencies.push_back(static_cast<float>(std::pow(base, -1.0 * pair / pairs)));
  return rope;
}

RopeSettings read_rope(Builder& builder, const Config& config, const RopeScaling& asked, int head_size,
                       double fraction) {
  const bool has_factor = config.find<double>(key::kScalingFactor).value_or(0) != 0;
  const std::string scaling = config.find<std::string>(key::kScaling).value_or(has_factor ? "linear" : "none");
  const int rotated = rope_width(config, head_size, fraction) / 2;
  // Proportional: the pairs are those of a whole head, and the slower ones stand still.
  const int pairs = scaling == "proportional" ? head_size / 2 : rotated;
  const double base = config.positive(key::kRopeBase, 1e4);
  RopeSettings rope = plain_rope(base, pairs);
  rope.gain = config.positive(key::kScalingGain, 1);
  rope.context = builder.context;
  std::fill(rope.frequencies.begin() + rotated, rope.frequencies.end(), 0.0F);

  // That, and Llama 3's scaling, reach a GGUF already worked out.
  if (builder.weights.has(weight::kRopeDivisors)) {
    constexpr float kStill = 1e20F;
    for (int pair = 0; const float divisor : builder.weights.floats(weight::kRopeDivisors, pairs)) {
      rope.frequencies[pair++] *= divisor < kStill ? 1 / divisor : 0;
    }
  }

  if (scaling == "proportional") {
    for (float& frequency : rope.frequencies) slow(frequency, config.positive(key::kScalingFactor, 1), 1);
  } else if (scaling == "longrope" || scaling == "su" || builder.weights.has(weight::kLongFactors) ||
             config.has(key::kLongFactors)) {
    scale_long(builder, config, rope);
    if (!asked.given()) return rope;
  } else if (scaling == "llama3") {
    scale_llama3(config, rope);
  } else if (scaling != "none" && scaling != "default" && scaling != "linear" && scaling != "yarn") {
    config.unsupported(key::kScaling, "that RoPE scaling");
  }
  stretch(config, own_scaling(config, scaling), asked, base, rope);
  return rope;
}

}  // namespace hone
