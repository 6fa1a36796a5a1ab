#include "backend/random_graph.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/half.h"
#include "base/memory_file.h"

namespace hone {
namespace {

// A weight of six bits, whose root mean square is about `size`.
std::string coarse_float(Type type, float size, std::mt19937& random) {
  const float value = std::ldexp(static_cast<float>(random() % 63) - 31, std::ilogb(size) - 4);
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t stored = type == Type::f32 ? bits : type == Type::bf16 ? bits >> 16 : to_f16(value);
  return {reinterpret_cast<const char*>(&stored), type_info(type).bytes(1)};
}

}  // namespace

std::string random_block(Type type, std::mt19937& random, const std::function<bool(std::span<const float>)>& acceptable,
                         std::optional<char> filler) {
  std::string block(type_info(type).block_bytes, '\0');
  std::vector<float> weights(type_info(type).block);
  do {
    for (char& byte : block) byte = filler && random() % 4 != 0 ? *filler : static_cast<char>(random());
    dequantize(type, reinterpret_cast<const std::byte*>(block.data()), weights);
  } while (!acceptable(weights));
  return block;
}

std::string tile_blocks(std::span<const std::string> blocks, size_t bytes, std::mt19937& random) {
  std::string tiled;
  while (tiled.size() < bytes) tiled += blocks[random() % blocks.size()];
  return tiled;
}

Matrix RandomGraph::matrix(Type type, int rows, int columns, int count, float size) {
  const TypeInfo& info = type_info(type);
  const auto about_that_size = [&](std::span<const float> weights) {
    const float rms = std::sqrt(std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0F) /
                                static_cast<float>(weights.size()));
    return rms > size / 2 && rms < size * 1.5F;
  };
  std::vector<std::string> blocks(info.block > 1 ? 40 : 1000);
  for (std::string& block : blocks)
    block = info.block > 1 ? random_block(type, random_, about_that_size) : coarse_float(type, size, random_);
  return stored(type, rows, columns, count,
                tile_blocks(blocks, info.bytes(size_t{1} * rows * columns * count), random_));
}

Matrix RandomGraph::stored(Type type, int rows, int columns, int count, std::string bytes) {
  return {std::to_string(random_()), type, rows, columns, count, {{std::make_shared<MemoryFile>(std::move(bytes))}}};
}

Matrix RandomGraph::matrix(Type type, int rows, int columns, int count) {
  return matrix(type, rows, columns, count, 1 / std::sqrt(static_cast<float>(columns)));
}

Value RandomGraph::embed(int width, Type type) {
  return graph.add(op::Embedding{matrix(type, vocabulary_, width, 1, 1)});
}

Value RandomGraph::embed(std::span<const float> table, int width) {
  std::string bytes(reinterpret_cast<const char*>(table.data()), table.size_bytes());
  return graph.add(
      op::Embedding{stored(Type::f32, static_cast<int>(table.size()) / width, width, 1, std::move(bytes))});
}

Value RandomGraph::matmul(Value x, int rows, Type type, bool biased) {
  return graph.add(op::Matmul{matrix(type, rows, graph[x].width), floats(biased ? rows : 0)}, {x});
}

Value RandomGraph::rope_table(int width) {
  std::vector<float> frequencies(width / 2);
  for (int i = 0; i < width / 2; ++i) frequencies[i] = std::pow(1000.0F, -2.0F * static_cast<float>(i) / width);
  return graph.add(op::RopeTable{frequencies});
}

}  // namespace hone
