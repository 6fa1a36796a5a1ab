#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "backend/gpu/kernels/code.h"
#include "base/entries.h"
#include "base/thread_pool.h"

namespace hone::gpu {

// A kernel's text, compiled and loaded.
struct Binary {
  enum class Trust : uint8_t {
    none,
    checked,
    broken,  // it did not compile, failed its check, or did not come back from it
  };
  Digest key;
  std::unique_ptr<Module> module;
  Trust trust{};
  std::string image;  // until it is stored
  std::string error;  // of the compiler or the driver
  std::string log;    // of the compiler
};

// Gives binaries: from memory, from the disk, or from the compiler. Only checked ones are stored.
class Modules {
 public:
  explicit Modules(Device& device);

  // Compiles in parallel. One that does not compile or load has no module.
  std::vector<std::shared_ptr<Binary>> load(std::span<const Code> codes, ThreadPool& pool);
  // Throws KernelFault if it has no module.
  void require(const Binary& binary, const Code& code, std::string_view name) const;
  void trust(Binary& binary) const;
  // Stores a binary as broken, until it is trusted. A hang may take the process with it.
  void suspect(const Binary& binary) const;

  // As the compiler gets it.
  [[nodiscard]] std::string source(const Code& code) const;
  // Changes with the device, its driver, its features and the kernels' sources.
  [[nodiscard]] Digest identity() const { return identity_; }

 private:
  void obtain(Binary& binary, const Code& code) const;
  void store(Digest key, std::string_view contents) const;

  Device& device_;
  Entries stored_;
  Digest identity_;
  std::map<Digest, std::weak_ptr<Binary>> loaded_;
};

}  // namespace hone::gpu
