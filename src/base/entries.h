#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/hash.h"

namespace hone {

// A folder of cache entries. Each is published by rename and ends with a checksum of its key and contents, so
// a damaged, half-written or misplaced one is a miss.
class Entries {
 public:
  explicit Entries(std::filesystem::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] std::optional<std::string> read(Digest key) const;
  // A struct that was stored as bytes_of(it).
  template <class T>
  [[nodiscard]] std::optional<T> read_as(Digest key) const {
    const std::optional<std::string> bytes = read(key);
    if (!bytes || bytes->size() != sizeof(T)) return std::nullopt;
    T value;
    bytes->copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  void write(Digest key, std::string_view contents) const;
  // For what can be made again: a full or read-only disk then only slows the next start.
  void try_write(Digest key, std::string_view contents) const;

  static std::string_view bytes_of(const auto& value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }

 private:
  std::filesystem::path folder_;
};

}  // namespace hone
