#pragma once

#include <cstddef>
#include <random>
#include <span>
#include <vector>

#include "backend/cpu/source/abi.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "graph/samples.h"

// Made-up data, for checking kernels and timing them.
namespace hone::cpu {

// Zeroed rows, padded and aligned as a plan's buffers are.
class Table {
 public:
  Table(int rows, size_t row_bytes);
  static Table floats(int rows, int width);
  static Table normal(int rows, int width, std::mt19937& random);

  [[nodiscard]] abi::Rows rows(int first = 0) const;
  [[nodiscard]] std::span<float> operator[](int row) const { return {rows().at(row), width_}; }

 private:
  Reservation memory_;
  size_t row_bytes_;
  size_t width_ = 0;
};

// Threads, and several times more memory than the caches hold.
class Workbench {
 public:
  explicit Workbench(int threads);

  [[nodiscard]] ThreadPool& pool() { return pool_; }
  static size_t cold_bytes();

  // Bytes that have not been read lately. They are small, normal numbers when read as any float type, so they
  // can stand for weights or a cache in any layout.
  char* cold(size_t bytes);

 private:
  ThreadPool& pool_;
  Reservation cold_;
  size_t next_ = 0;
};

}  // namespace hone::cpu
