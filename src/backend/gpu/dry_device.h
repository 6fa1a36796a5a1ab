#pragma once

#include <atomic>
#include <utility>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/gpu.h"

namespace hone::gpu {

// A GPU that has properties and nothing else, so that a model can be planned and counted for a card that is not there.
class DryDevice : public Device {
 public:
  explicit DryDevice(Properties properties) : properties_(std::move(properties)) {}

  [[nodiscard]] const Properties& properties() const override { return properties_; }
  [[nodiscard]] size_t free_bytes() const override { return properties_.memory; }
  [[nodiscard]] std::string compile(std::string_view /*source*/) const override { return {}; }
  std::unique_ptr<Module> load(std::string_view /*image*/, int /*threads*/, int /*shared_bytes*/) override {
    return std::make_unique<Module>();
  }

  // The host fills in a step's tables and rows, so its memory is real.
  std::unique_ptr<Memory> allocate(size_t bytes, Place place) override {
    struct HostMemory final : Memory {
      Reservation pages;
    };
    auto memory = std::make_unique<HostMemory>();
    if (place == Place::host) memory->pages = Reservation(bytes, Reservation::Pages::small);
    memory->host = memory->pages.data();
    memory->address = next_address_.fetch_add(round_up<size_t>(bytes, 256));
    memory->size = bytes;
    return memory;
  }

  void upload(Memory& /*to*/, size_t /*offset*/, std::span<const std::byte> /*bytes*/) override {}
  void download(const Memory& /*from*/, size_t /*offset*/, std::span<std::byte> /*bytes*/) override {}
  void copy(Memory& /*to*/, size_t /*at*/, const Memory& /*from*/, size_t /*offset*/, size_t /*bytes*/) override {}
  void zero(Memory& /*memory*/, size_t /*offset*/, size_t /*bytes*/) override {}
  void run(std::span<const Launch> /*launches*/) override {}
  std::unique_ptr<Recording> record(std::span<const Launch> /*launches*/) override {
    return std::make_unique<Recording>();
  }
  void replay(const Recording& /*recording*/) override {}

 private:
  Properties properties_;
  std::atomic<Address> next_address_ = 256;
};

}  // namespace hone::gpu
