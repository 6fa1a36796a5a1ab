#pragma once

#include "backend/gpu/kernels/code.h"
#include "tune/binary_cache.h"

namespace hone::gpu {

using Binary = BinaryOf<Module>;

// It changes with the device, its driver, its features and the kernels' sources.
Digest kernels_identity(const Properties& device);

// A GPU's kernels. A new one can be checked only once its whole program is loaded, so the caller trusts it later.
class Modules : public BinaryCache<Module> {
 public:
  explicit Modules(Device& device);

  // Compiles in parallel. One that does not compile or load has no module.
  std::vector<std::shared_ptr<Binary>> compile(std::span<const Code> codes, ThreadPool& pool);
  // Throws KernelFault if it has no module.
  void require(const Binary& binary, const Code& code, std::string_view name) const;
  // As the compiler gets it.
  [[nodiscard]] std::string source(const Code& code) const;

 private:
  Device& device_;
};

}  // namespace hone::gpu
