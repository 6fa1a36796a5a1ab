#include "doctor/operators/sketch.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/half.h"
#include "base/memory_file.h"

namespace hone::doctor {
namespace {

// A weight of six bits, whose root mean square is about `size`.
std::string coarse_float(Type type, float size, std::mt19937& random) {
  const float value = std::ldexp(static_cast<float>(random() % 63) - 31, std::ilogb(size) - 4);
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t stored = type == Type::f32 ? bits : type == Type::bf16 ? bits >> 16 : to_f16(value);
  return {reinterpret_cast<const char*>(&stored), type_info(type).bytes(1)};
}

// Random bytes that happen to be weights of about that size.
std::string random_block(const TypeInfo& type, float size, std::mt19937& random) {
  std::string block(type.block_bytes, '\0');
  std::vector<float> weights(type.block);
  for (;;) {
    for (char& byte : block) byte = static_cast<char>(random());
    dequantize(type.type, reinterpret_cast<const std::byte*>(block.data()), weights);
    const float rms = std::sqrt(std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0F) /
                                static_cast<float>(type.block));
    if (rms > size / 2 && rms < size * 1.5F) return block;
  }
}

}  // namespace

Matrix Sketch::matrix(Type type, int rows, int columns, int count, float size) {
  const TypeInfo& info = type_info(type);
  std::vector<std::string> blocks(info.quantised() ? 40 : 1000);
  for (std::string& block : blocks) {
    block = info.quantised() ? random_block(info, size, random_) : coarse_float(type, size, random_);
  }
  std::string bytes;
  while (bytes.size() < info.bytes(size_t{1} * rows * columns * count)) bytes += blocks[random_() % blocks.size()];
  return stored(type, rows, columns, count, std::move(bytes));
}

Matrix Sketch::stored(Type type, int rows, int columns, int count, std::string bytes) {
  return {std::to_string(random_()), type, rows, columns, count, {{std::make_shared<MemoryFile>(std::move(bytes))}}};
}

Matrix Sketch::matrix(Type type, int rows, int columns, int count) {
  return matrix(type, rows, columns, count, 1 / std::sqrt(static_cast<float>(columns)));
}

std::vector<float> Sketch::floats(int count, float mean, float spread) {
  std::vector<float> numbers(count);
  std::normal_distribution normal(mean, spread);
  for (float& number : numbers) number = normal(random_);
  return numbers;
}

Value Sketch::embed(int width) { return graph.add(op::Embedding{matrix(Type::f32, vocabulary_, width, 1, 1)}); }

Value Sketch::embed(std::span<const float> table, int width) {
  std::string bytes(reinterpret_cast<const char*>(table.data()), table.size_bytes());
  return graph.add(
      op::Embedding{stored(Type::f32, static_cast<int>(table.size()) / width, width, 1, std::move(bytes))});
}

Value Sketch::project(Value x, int rows, Type type, bool biased) {
  return graph.add(op::Matmul{matrix(type, rows, graph[x].width), floats(biased ? rows : 0)}, {x});
}

Value Sketch::angles(int width) {
  std::vector<float> frequencies(width / 2);
  for (int i = 0; i < width / 2; ++i) frequencies[i] = std::pow(1000.0F, -2.0F * static_cast<float>(i) / width);
  return graph.add(op::RopeTable{frequencies});
}

}  // namespace hone::doctor
