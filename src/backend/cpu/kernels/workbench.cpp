#include "backend/cpu/kernels/workbench.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/topology.h"

namespace hone::cpu {

Table::Table(int rows, size_t row_bytes)
    : memory_(rows * row_bytes, rows * row_bytes < kMiB ? Reservation::Pages::small : Reservation::Pages::huge),
      row_bytes_(row_bytes) {}

Table Table::floats(int rows, int width) {
  Table table(rows, abi::float_row_bytes(width));
  table.width_ = width;
  return table;
}

Table Table::normal(int rows, int width, std::mt19937& random) {
  Table table = floats(rows, width);
  // Rows are windows on one list, since drawing is far slower than copying.
  const std::vector<float> numbers = normal_floats(2 * size_t{table.width_} + rows, random);
  for (int row = 0; row < rows; ++row) std::copy_n(&numbers[random() % (width + rows)], width, table[row].begin());
  return table;
}

abi::Rows Table::rows(int first) const {
  return {reinterpret_cast<char*>(memory_.data()) + first * row_bytes_, static_cast<abi::Size>(row_bytes_)};
}

size_t Workbench::cold_bytes() { return round_up(std::max(512 * kMiB, 4 * topology().l3_bytes), kMiB); }

Workbench::Workbench(int threads) : pool_(shared_pool(threads)), cold_(cold_bytes(), Reservation::Pages::huge) {
  std::vector<uint16_t> pattern(kMiB / 2);
  std::mt19937 random;
  for (uint16_t& half : pattern) half = 0x3000 + random() % 0xb00;
  pool_.run(static_cast<int>(cold_.size() / kMiB),
            [&](int part) { std::memcpy(cold_.data() + part * kMiB, pattern.data(), kMiB); });
}

char* Workbench::cold(size_t bytes) {
  bytes = round_up(bytes, 4 * kKiB);
  if (bytes > cold_.size()) fail("a trial of {} is too large to time", format_bytes(bytes));
  if (next_ + bytes > cold_.size()) next_ = 0;
  next_ += bytes;
  return reinterpret_cast<char*>(cold_.data()) + next_ - bytes;
}

}  // namespace hone::cpu
