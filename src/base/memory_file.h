#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "base/files.h"

namespace hone {

// Bytes in memory that read as a file. They repeat without end, so a few can stand for a large tensor.
class MemoryFile final : public File {
 public:
  // `bytes` is not empty.
  explicit MemoryFile(std::string bytes) : File({}, UINT64_MAX), bytes_(std::move(bytes)) {}

  void read(uint64_t offset, std::span<std::byte> out) const override {
    for (size_t from = offset % bytes_.size(); !out.empty(); from = 0) {
      const size_t count = std::min(out.size(), bytes_.size() - from);
      std::memcpy(out.data(), bytes_.data() + from, count);
      out = out.subspan(count);
    }
  }

 private:
  std::string bytes_;
};

}  // namespace hone
