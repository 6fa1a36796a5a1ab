#pragma once

#include <cmath>
#include <cstring>

#include "base/half.h"
#include "base/memory_file.h"
#include "graph/graph.h"
#include "graph/samples.h"

namespace hone {

// A small graph with every operator, and quantised weights of several types.
class MadeUpModel {
 public:
  static constexpr int kWidth = 64;
  static constexpr int kVocabulary = 101;

  // With more than three experts, there are two layers of them, and rounding may change which are chosen.
  explicit MadeUpModel(int expert_count = 3) : expert_count_(expert_count) {
    Value x = graph.add(op::Embedding{matrix(Type::q8_0, kVocabulary, kWidth, 1, 8)});
    x = attention(feed_forward(delta(x)));
    if (expert_count > 3) x = experts(x);
    x = experts(graph.add(op::KeepOutputs{}, {x}));
    project(norm(x), Type::q8_0, kVocabulary);
  }

  Graph graph;

 private:
  // Q8_0 or Q4_0: a scale, then bytes.
  Matrix matrix(Type type, int rows, int columns, int count = 1, float gain = 1) {
    const TypeInfo& info = type_info(type);
    std::string bytes(info.bytes(size_t{1} * rows * columns * count), '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_());
    const uint16_t scale = to_f16(gain / (type == Type::q8_0 ? 74.0F : 4.6F) / std::sqrt(static_cast<float>(columns)));
    for (size_t at = 0; at < bytes.size(); at += info.block_bytes) std::memcpy(&bytes[at], &scale, sizeof scale);
    return {std::to_string(random_()), type, rows, columns, count, {{std::make_shared<MemoryFile>(std::move(bytes))}}};
  }

  Value project(Value x, Type type, int rows, bool biased = false) {
    return graph.add(op::Matmul{matrix(type, rows, graph[x].width), normal_floats(biased ? rows : 0, random_)}, {x});
  }
  Value norm(Value x, int run = kWidth) { return graph.add(op::RmsNorm{std::vector<float>(run, 1), 1e-6F}, {x}); }
  Value gate(Activation activation, Value x, Value gates) { return graph.add(op::gate(activation), {x, gates}); }
  Value add(Value a, Value b) { return graph.add(op::add(), {b, a}); }

  Value delta(Value x) {
    const Value u = norm(x);
    const Value qkv = project(u, Type::q8_0, 128);
    const Value z = project(u, Type::q4_0, kWidth);
    const Value a = project(u, Type::q8_0, 4);
    const Value b = project(u, Type::q8_0, 4);
    const op::DeltaRule rule{2, 4, 16, 16, op::DeltaRule::HeadOrder::tiled, {-0.1F, -0.5F, -1, -2}, {0, 1, -1, 0}};
    const Value mixed = graph.add(rule, {graph.add(op::Conv1d{4, normal_floats(512, random_)}, {qkv}), a, b});
    return add(x, project(gate(activation::swiglu, norm(mixed, 16), z), Type::q8_0, kWidth));
  }

  Value attention(Value x) {
    const Value u = norm(x);
    const Value angles = graph.add(op::RopeTable{{1, 0.1F, 0.01F, 0.001F}});
    const auto turned = [&](Value heads) { return graph.add(op::Rope{16}, {norm(heads, 16), angles}); };
    const Value q = turned(project(u, Type::q8_0, kWidth, true));
    const Value k = turned(project(u, Type::q8_0, 32));
    const Value v = project(u, Type::q8_0, 32);
    return add(x, project(graph.add(op::Attention{4, 2, 16, 0.25F}, {q, k, v}), Type::q8_0, kWidth));
  }

  // Its gate and up matrices differ in type, so they cannot be one matmul.
  Value feed_forward(Value x) {
    const Value u = norm(x);
    const Value up = project(u, Type::q8_0, kWidth);
    return add(x, project(gate(activation::swiglu, up, project(u, Type::q4_0, kWidth)), Type::q8_0, kWidth));
  }

  Value experts(Value x) {
    const Value u = norm(x);
    const auto expert = [&] { return matrix(Type::q8_0, kWidth, kWidth, expert_count_); };
    const Value routed =
        graph.add(op::Moe{expert(), expert(), expert(), 3}, {u, project(u, Type::q8_0, expert_count_)});
    const Value shared = project(u, Type::q8_0, kWidth);
    const Value share = project(u, Type::q8_0, 1);
    const Value stream = add(x, routed);
    return add(stream, gate(activation::glu, shared, share));
  }

  int expert_count_;
  std::mt19937 random_;
};

}  // namespace hone
