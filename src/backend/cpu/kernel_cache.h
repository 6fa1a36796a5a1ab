#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backend/cpu/kernels/kernel.h"
#include "base/entries.h"
#include "base/folders.h"
#include "device/cpu/compiler.h"

namespace hone::cpu {

// For TuningResults.
Digest tuning_identity(const Compiler& compiler, int threads);

// Gives compiled kernels: from memory, from the disk, or from the compiler. A new binary is used, and stored,
// only once it has passed its kernel's check.
class KernelCache {
 public:
  struct Wanted {
    const Kernel* kernel = nullptr;
    Settings settings;
  };

  explicit KernelCache(Compiler compiler, const std::filesystem::path& folder = cache_folder() / "kernels");

  // Compiles in parallel. A variant that fails its check has no entry.
  std::vector<Variant> load(std::span<const Wanted> wanted, ThreadPool& pool);

  [[nodiscard]] const Compiler& compiler() const { return compiler_; }

 private:
  [[nodiscard]] std::shared_ptr<const SharedLibrary> obtain(const Wanted& wanted, Digest key) const;

  Compiler compiler_;
  Entries binaries_;
  Digest identity_;
  std::map<Digest, std::weak_ptr<const SharedLibrary>> loaded_;
};

}  // namespace hone::cpu
