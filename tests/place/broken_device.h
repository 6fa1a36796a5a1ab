#pragma once

#include <utility>

#include "base/fail.h"
#include "device/gpu.h"

namespace hone {

// It opens, and then can do nothing.
class BrokenDevice final : public gpu::Device {
 public:
  explicit BrokenDevice(gpu::Properties properties) : properties_(std::move(properties)) {}

  const gpu::Properties& properties() const override { return properties_; }
  size_t free_bytes() const override { return properties_.memory; }
  std::string compile(std::string_view) const override { refuse(); }
  std::unique_ptr<gpu::Module> load(std::string_view, int, int) override { refuse(); }
  std::unique_ptr<gpu::Memory> allocate(size_t, gpu::Place) override { refuse(); }
  void upload(gpu::Memory&, size_t, std::span<const std::byte>) override { refuse(); }
  void download(const gpu::Memory&, size_t, std::span<std::byte>) override { refuse(); }
  void copy(gpu::Memory&, size_t, const gpu::Memory&, size_t, size_t) override { refuse(); }
  void zero(gpu::Memory&, size_t, size_t) override { refuse(); }
  void run(std::span<const gpu::Launch>) override { refuse(); }
  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Launch>) override { refuse(); }
  void replay(const gpu::Recording&) override { refuse(); }

 private:
  [[noreturn]] static void refuse() { fail("it is broken"); }

  gpu::Properties properties_;
};

}  // namespace hone
