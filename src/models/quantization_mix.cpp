#include "models/quantization_mix.h"

#include <algorithm>

#include "models/names.h"

namespace hone {
namespace {

constexpr int kFewRows = 4;  // such a matrix gives gates or sums, and takes no room

// Whether the matrix is one of these weights, or a slice of one.
bool is(const Matrix& matrix, std::initializer_list<Weight> weights) {
  const std::string name = "." + matrix.name.substr(0, matrix.name.find('['));
  const auto named = [&](std::string_view own) { return !own.empty() && name.ends_with("." + std::string(own)); };
  return std::ranges::any_of(weights, [&](const Weight& weight) { return named(weight.gguf) || named(weight.hf); });
}

// The first number in its name; -1 if it is in no layer.
int layer_of(const Matrix& matrix) {
  const size_t digit = matrix.name.find_first_of("0123456789[");
  return digit == std::string::npos || matrix.name[digit] == '[' ? -1 : std::stoi(matrix.name.substr(digit));
}

// A small error in a router changes which experts run.
bool is_router(const Matrix& matrix) {
  return is(matrix, {weight::kRouter, weight::kSharedRouter}) || matrix.name.find(".router.") != std::string::npos ||
         matrix.name.ends_with(".gate.weight");
}

// The output; and the values and down projections of the first and last eighth of the layers, and every third between.
bool is_sensitive(const Matrix& matrix, int layers, bool tied) {
  using namespace weight;
  if (is(matrix, {tied ? kEmbedding : kOutput})) return true;
  if (!is(matrix, {kValue, kQueryKeyValue, kDeltaQueryKeyValue, kDown, kExpertsDown, kExpertsFusedDown, kSharedDown}))
    return false;
  const int layer = layer_of(matrix);
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

Type wanted_type(Quantization quantization, bool sensitive) {
  if (quantization == Quantization::q8_0) return Type::q8_0;
  if (quantization == Quantization::q6_k || sensitive) return Type::q6_k;
  return quantization == Quantization::q5_k_m ? Type::q5_k : Type::q4_k;
}

// For rows that are not whole blocks of 256.
Type with_small_blocks(Type type) {
  return type == Type::q4_k ? Type::q5_0 : type == Type::q5_k ? Type::q5_1 : Type::q8_0;
}

}  // namespace

std::map<std::string, Type> quantization_mix(std::span<const Matrix* const> matrices, Quantization quantization) {
  int layers = 0;
  bool tied = true;
  for (const Matrix* matrix : matrices) {
    layers = std::max(layers, layer_of(*matrix) + 1);
    tied = tied && !is(*matrix, {weight::kOutput});
  }
  std::map<std::string, Type> types;
  for (const Matrix* matrix : matrices) {
    const bool adapts = matrix->name.find(".lora_") != std::string::npos;
    if (type_info(matrix->type).quantised() || is_router(*matrix) || adapts || matrix->rows <= kFewRows ||
        matrix->columns % 32 != 0)
      continue;
    const Type type = wanted_type(quantization, is_sensitive(*matrix, layers, tied));
    types[matrix->name] = matrix->columns % type_info(type).block == 0 ? type : with_small_blocks(type);
  }
  return types;
}

}  // namespace hone
