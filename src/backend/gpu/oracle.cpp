#include "backend/gpu/oracle.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/half.h"
#include "base/numbers.h"
#include "plan/cache_bits.h"

namespace hone::gpu {
namespace {

constexpr int kSliceRows = 128;  // of a matrix, dequantised at once
constexpr int kMostSlices = 8;   // that are compared
constexpr int kFewRows = 16;     // so few sums may all cancel, and leave only their rounding

// To whole multiples of one scale.
void round_block(std::span<float> x, int bits) {
  float largest = 1e-15F;
  for (const float element : x) largest = std::max(largest, std::abs(element));
  const float scale = largest / (bits == 8 ? 127.0F : 7.0F);
  for (float& element : x) element = std::nearbyint(element * (1 / scale)) * scale;
}

// Rounds heads as a KV cache of so many bits does. See backend/gpu/source/kv_cache.h.
void round_heads(std::span<float> heads, const AttentionSpec& cache, int bits) {
  for (; bits < 32 && !heads.empty(); heads = heads.subspan(cache.op.head_size)) {
    std::vector<float> x(cache.size());
    std::copy_n(heads.begin(), cache.op.head_size, x.begin());
    if (cache.bits <= 8) reference::walsh_hadamard(std::span(x));
    if (bits <= 8) round_block(x, bits);
    if (bits == 16) std::ranges::transform(x, x.begin(), [](float element) { return from_f16(to_f16(element)); });
    if (cache.bits <= 8) reference::walsh_hadamard(std::span(x));
    for (int i = 0; i < cache.op.head_size; ++i) heads[i] = x[i] / (cache.bits <= 8 ? static_cast<float>(x.size()) : 1);
  }
}

double squared_terms(const op::Matmul& op, std::span<const float> x) {
  double sum = 0;
  for (size_t i = 0; const float w : op.weight.read_floats(0, 0, op.weight.rows))
    sum += std::pow(w * x[i++ % x.size()], 2);
  return sum;
}

}  // namespace

double Oracle::error(Value value, int token, const Target& target) {
  target_ = target;
  const Node& node = graph_[value];
  const std::vector<float>& actual = row(value, token);
  std::vector<float> expected = actual;
  std::vector<bool> compared(node.width, true);
  const auto* op = std::get_if<op::Matmul>(&node.op);
  if (op != nullptr && node.width > kSliceRows * kMostSlices) {
    compared.assign(node.width, false);
    for (int slice = 0; slice < kMostSlices; ++slice) {
      const auto first = static_cast<int>(int64_t{node.width - kSliceRows} * slice / (kMostSlices - 1));
      multiply(*op, row(node.inputs[0], token), first, std::span(expected).subspan(first, kSliceRows));
      std::fill_n(compared.begin() + first, kSliceRows, true);
    }
  } else {
    expected = compute(value, token);
  }

  // A large residual would hide a wrong branch.
  std::vector<float> without_branch(node.width);
  if (node.is<op::Elementwise>()) {
    const std::vector<float> zeros(node.width);
    ReferenceCall call = call_for(node, token, without_branch);
    call.inputs[0] = zeros;
    node.reference(call);
  }
  double difference = 0;
  double size = 1e-30;
  for (int i = 0; i < node.width; ++i) {
    difference += std::pow(double{actual[i]} - expected[i], 2);
    if (compared[i]) size += std::pow(expected[i] - without_branch[i], 2) + 1e-8 * std::pow(expected[i], 2);
  }
  if (op != nullptr && node.width < kFewRows) size = std::max(size, squared_terms(*op, row(node.inputs[0], token)));
  return std::sqrt(difference / size);
}

const std::vector<float>& Oracle::row(Value value, int token) {
  const auto found = rows_.find({value, token});
  return found != rows_.end() ? found->second : rows_[{value, token}] = compute(value, token);
}

std::vector<float> Oracle::input_for(const Matrix& weight, std::span<const float> x) const {
  constexpr size_t kBlock = 32;
  std::vector<float> input(x.begin(), x.end());
  if (input_form(target_, program_.options(), weight) != Form::bytes) return input;
  for (size_t at = 0; at < input.size(); at += kBlock) round_block(std::span(input).subspan(at, kBlock), 8);
  return input;
}

void Oracle::multiply(const op::Matmul& op, std::span<const float> x, int first, std::span<float> out) {
  const std::vector<float> input = input_for(op.weight, x);
  program_.pool().run(static_cast<int>(ceil_div<size_t>(out.size(), kSliceRows)), [&](int slice) {
    const size_t done = size_t{kSliceRows} * slice;
    const size_t rows = std::min<size_t>(kSliceRows, out.size() - done);
    op.multiply(op.weight.read_floats(0, first + static_cast<int>(done), static_cast<int>(rows)), first + done, input,
                out.subspan(done, rows));
  });
}

ReferenceCall Oracle::call_for(const Node& node, int token, Out out) {
  const float* given = sequence_.inputs.data() + size_t{1} * token * graph_.input_width();
  const int position = sequence_.start() + token;
  ReferenceCall call{.out = out, .token = {sequence_.tokens[token], {position, position, position}, given}};
  for (const Value input : node.inputs) call.inputs.emplace_back(row(input, token));
  return call;
}

std::vector<float> Oracle::compute(Value value, int token) {
  const Node& node = graph_[value];
  if (node.state() && !node.state()->paged()) return recurrent_row(value, token);
  std::vector<float> out(node.width);
  const ReferenceCall call = call_for(node, token, out);
  if (const auto* op = std::get_if<op::Matmul>(&node.op)) {
    multiply(*op, call.inputs[0], 0, out);
  } else if (const auto* moe = std::get_if<op::Moe>(&node.op)) {
    moe->reference({{input_for(moe->up, call.inputs[0]), call.inputs[1]}, out});
  } else if (const auto* batched = std::get_if<op::BatchedMatmul>(&node.op)) {
    batched->reference({{input_for(batched->weight, call.inputs[0])}, out});
  } else if (node.is<op::Attention>()) {
    attention_row(value, token, out);
  } else {
    node.reference(call);
  }
  return out;
}

void Oracle::attention_row(Value value, int token, std::span<float> out) {
  const Node& node = graph_[value];
  const AttentionSpec cache{std::get<op::Attention>(node.op),
                            layer_cache_bits(graph_, value, program_.options().cache_bits)};
  const int ahead =
      cache.op.looks_ahead({}) ? cache.op.ahead(static_cast<int>(sequence_.tokens.size()) - 1 - token) : 0;
  const auto context = [&](Value input, const AttentionSpec& kept) {
    std::map<int, std::vector<float>> pages;
    std::vector<float> all;
    for (const int page : sequence_.prefix) {
      std::vector<float>& rows = pages[page];
      if (rows.empty()) rows = source_->history(input, page * kPageTokens, (page + 1) * kPageTokens, kept);
      all.insert(all.end(), rows.begin(), rows.end());
    }
    std::ranges::copy(history(input, 0, token + 1 + ahead, kept), std::back_inserter(all));
    return all;
  };
  std::vector<std::vector<float>> inputs;
  for (const Value input : node.inputs) inputs.push_back(row(input, token));
  round_heads(inputs[0], cache, query_bits_of(target_, cache));
  for (const int i : cache.op.cached_inputs())
    inputs[i] = context(node.inputs[i], i > (cache.op.latent() ? 1 : 2) ? cache.second() : cache);
  cache.op.reference({.inputs = {inputs.begin(), inputs.end()}, .out = out, .ahead = ahead});
}

// Keys or values, as the KV cache holds them.
std::vector<float> Oracle::history(Value value, int first, int last, const AttentionSpec& cache) {
  std::vector<float> all;
  for (int token = first; token < last; ++token) std::ranges::copy(row(value, token), std::back_inserter(all));
  round_heads(all, cache, cache.bits);
  return all;
}

std::vector<float> Oracle::recurrent_row(Value value, int token) {
  const Node& node = graph_[value];
  auto& [state, results] = recurrences_[value];
  state.resize(node.state()->floats);
  for (auto t = static_cast<int>(results.size()); t <= token; ++t) {
    ReferenceCall call = call_for(node, t, results.emplace_back(node.width));
    call.state = state;
    node.reference(call);
  }
  return results[token];
}

}  // namespace hone::gpu
