#include "graph/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

namespace hone::reference {
namespace {

double dot(In a, In b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::multiplies<double>());
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double silu(double x) { return x * sigmoid(x); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double gated(Activation activation, double x, double gate) {
  switch (activation) {
    case Activation::silu:
      return x * silu(gate);
    case Activation::sigmoid:
      return x * sigmoid(gate);
    case Activation::gelu:
      return x * gate * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (gate + 0.044715 * gate * gate * gate))) / 2;
    default:
      return (std::clamp(x, -7.0, 7.0) + 1) * std::min(gate, 7.0) * sigmoid(1.702 * std::min(gate, 7.0));
  }
}

void softmax(std::span<double> scores) {
  const double best = std::ranges::max(scores);
  for (double& score : scores) score = std::exp(score - best);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
}

// Row `index` of rows of `size` elements.
template <class T>
std::span<T> row(std::span<T> rows, size_t index, size_t size) {
  return rows.subspan(index * size, size);
}

void accumulate(std::span<double> sums, double factor, In terms) {
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += factor * terms[i];
}

void store(std::span<const double> sums, Out out) {
  std::ranges::transform(sums, out.begin(), [](double sum) { return static_cast<float>(sum); });
}

// One head of the delta rule. `state` is [q.size()][v.size()].
void delta_head(In q, In k, In v, double decay, double beta, Out state, Out out) {
  const double k_scale = 1 / std::sqrt(dot(k, k) + 1e-6);
  const double q_scale = 1 / std::sqrt((dot(q, q) + 1e-6) * static_cast<double>(q.size()));

  std::vector<double> error(v.begin(), v.end());
  for (size_t i = 0; i < k.size(); ++i) accumulate(error, -decay * k[i] * k_scale, row(state, i, v.size()));

  std::vector<double> sums(v.size());
  for (size_t i = 0; i < k.size(); ++i) {
    const Out memory = row(state, i, v.size());
    const double rate = beta * k[i] * k_scale;
    for (size_t j = 0; j < v.size(); ++j) memory[j] = static_cast<float>(decay * memory[j] + rate * error[j]);
    accumulate(sums, q[i] * q_scale, memory);
  }
  store(sums, out);
}

std::vector<float> project_expert(const Matrix& matrix, In biases, int expert, In x) {
  std::vector<float> out(matrix.rows);
  project(matrix.read_floats(expert, 0, matrix.rows), row(biases, expert, biases.size() / matrix.count), x, out);
  return out;
}

}  // namespace

void rms_norm(const op::RmsNorm& norm, In x, Out out) {
  const size_t size = norm.weight.size();
  for (size_t first = 0; first < x.size(); first += size) {
    const In run = x.subspan(first, size);
    const double scale = 1 / std::sqrt(dot(run, run) / static_cast<double>(size) + norm.epsilon);
    for (size_t i = 0; i < size; ++i) out[first + i] = static_cast<float>(scale * run[i] * norm.weight[i]);
  }
}

void project(In weights, In bias, In x, Out out, float cap) {
  for (size_t i = 0; i < out.size(); ++i) {
    const double y = dot(row(weights, i, x.size()), x) + (bias.empty() ? 0 : bias[i]);
    out[i] = static_cast<float>(cap > 0 ? cap * std::tanh(y / cap) : y);
  }
}

void gate(Activation activation, In x, In gates, Out out) {
  for (size_t i = 0; i < x.size(); ++i) out[i] = static_cast<float>(gated(activation, x[i], gates[i % gates.size()]));
}

void add(const op::Add& op, In a, In b, Out out) {
  for (size_t i = 0; i < out.size(); ++i) out[i] = (a[i] + b[i]) * op.scale;
}

void angles(const op::RopeTable& op, int position, Out out) {
  const size_t pairs = op.frequencies.size();
  for (size_t i = 0; i < pairs; ++i) {
    const double angle = static_cast<double>(position) * op.frequencies[i];
    out[i] = static_cast<float>(std::cos(angle));
    out[pairs + i] = static_cast<float>(std::sin(angle));
  }
}

void rotate(const op::Rope& op, In x, In angles, Out out) {
  std::ranges::copy(x, out.begin());
  const size_t pairs = angles.size() / 2;
  const bool adjacent = op.pairs == op::Rope::Pairs::adjacent;
  for (size_t head = 0; head < x.size(); head += op.head_size) {
    for (size_t i = 0; i < pairs; ++i) {
      const size_t first = head + (adjacent ? 2 * i : i);
      const size_t second = first + (adjacent ? 1 : pairs);
      const double cos = angles[i];
      const double sin = angles[pairs + i];
      out[first] = static_cast<float>(x[first] * cos - x[second] * sin);
      out[second] = static_cast<float>(x[first] * sin + x[second] * cos);
    }
  }
}

void attend(const op::Attention& op, In query, In keys, In values, Out out) {
  const auto end = static_cast<int>(keys.size() / op.kv_heads / op.head_size);
  const int start = window_start(end - 1, op.window);
  for (int head = 0; head < op.heads; ++head) {
    const auto at = [&](In cache, size_t position) {
      return row(cache, position * op.kv_heads + head / (op.heads / op.kv_heads), op.head_size);
    };
    std::vector<double> weights;
    for (int p = start; p < end; ++p) weights.push_back(op.scale * dot(row(query, head, op.head_size), at(keys, p)));
    if (!op.sinks.empty()) weights.push_back(op.sinks[head]);
    softmax(weights);
    std::vector<double> sums(op.head_size);
    for (int p = start; p < end; ++p) accumulate(sums, weights[p - start], at(values, p));
    store(sums, row(out, head, op.head_size));
  }
}

void convolve(const op::Conv1d& op, In x, Out state, Out out) {
  std::vector<float> window(state.begin(), state.end());  // [tap][channel]
  window.insert(window.end(), x.begin(), x.end());
  for (size_t channel = 0; channel < x.size(); ++channel) {
    double sum = 0;
    for (int tap = 0; tap < op.taps; ++tap) {
      sum += double{op.weight[channel * op.taps + tap]} * window[tap * x.size() + channel];
    }
    out[channel] = static_cast<float>(silu(sum));
  }
  std::ranges::copy(In(window).last(state.size()), state.begin());
}

void delta_rule(const op::DeltaRule& op, In qkv, In a, In b, Out state, Out out) {
  const In values = qkv.last(out.size());
  const bool tiled = op.head_order == op::DeltaRule::HeadOrder::tiled;
  for (int head = 0; head < op.value_heads; ++head) {
    const int key_head = tiled ? head % op.key_heads : head / (op.value_heads / op.key_heads);
    const double decay = std::exp(op.decay_rate[head] * softplus(double{a[head]} + op.decay_bias[head]));
    delta_head(row(qkv, key_head, op.key_size), row(qkv, op.key_heads + key_head, op.key_size),
               row(values, head, op.value_size), decay, sigmoid(b[head]),
               row(state, head, state.size() / op.value_heads), row(out, head, op.value_size));
  }
}

std::vector<Choice> choose_experts(In logits, int used, bool renormalize) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int expert) { return logits[expert]; });

  std::vector<double> weights(renormalize ? used : logits.size());
  for (size_t rank = 0; rank < weights.size(); ++rank) weights[rank] = logits[order[rank]];
  softmax(weights);

  std::vector<Choice> chosen(used);
  for (int rank = 0; rank < used; ++rank) chosen[rank] = {order[rank], static_cast<float>(weights[rank])};
  return chosen;
}

void experts(const op::Moe& op, In x, In logits, Out out) {
  std::vector<double> sums(out.size());
  std::vector<float> hidden(op.up.rows);
  for (const auto [expert, weight] : choose_experts(logits, op.used, op.renormalize)) {
    gate(op.activation, project_expert(op.up, op.up_bias, expert, x), project_expert(op.gate, op.gate_bias, expert, x),
         hidden);
    accumulate(sums, weight * (op.scales.empty() ? 1 : op.scales[expert]),
               project_expert(op.down, op.down_bias, expert, hidden));
  }
  store(sums, out);
}

}  // namespace hone::reference
