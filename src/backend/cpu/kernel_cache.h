#pragma once

#include "backend/cpu/kernels/kernel.h"
#include "device/cpu/compiler.h"
#include "tune/binary_cache.h"

namespace hone::cpu {

// For TuningResults.
Digest tuning_identity(const Compiler& compiler, int threads);

// The CPU's kernels, as shared libraries. Each new one is checked as soon as it is compiled.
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
  Compiler compiler_;
  BinaryCache<SharedLibrary> binaries_;
};

}  // namespace hone::cpu
