#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "device/gpu.h"

namespace hone::gpu {

// Floating-point operations, and the like.
struct Tally {
  int submissions = 0;
  int replays = 0;     // among them
  double largest = 0;  // in one of them
  double matmuls = 0;
  double attention = 0;
  double attention_blocks = 0;  // that have work
  int attention_launches = 0;
};

// A GPU that computes nothing, and whose memory reads as zeros but for what it has fetched from the host. It counts
// what each launch would do from what a real one gets: the kernel's text, the grid, the arguments and the step's
// tables.
class CountingDevice final : public Device {
 public:
  explicit CountingDevice(Properties properties) : properties_(std::move(properties)) {}

  // Since the last call.
  Tally take_tally() { return std::exchange(tally_, {}); }

  [[nodiscard]] const Properties& properties() const override { return properties_; }
  [[nodiscard]] size_t free_bytes() const override { return size_t{1} << 40; }
  [[nodiscard]] std::string compile(std::string_view source) const override { return std::string(source); }
  std::unique_ptr<Module> load(std::string_view image, int threads, int shared_bytes) override;
  std::unique_ptr<Memory> allocate(size_t bytes, Place place) override;
  void upload(Memory& to, size_t offset, std::span<const std::byte> bytes) override;
  void download(const Memory& from, size_t offset, std::span<std::byte> bytes) override;
  void copy(Memory& /*to*/, size_t /*at*/, const Memory& /*from*/, size_t /*offset*/, size_t /*bytes*/) override {}
  void zero(Memory& /*memory*/, size_t /*offset*/, size_t /*bytes*/) override {}
  void run(std::span<const Launch> launches) override;
  std::unique_ptr<Recording> record(std::span<const Launch> launches) override;
  void replay(const Recording& recording) override;

 private:
  class Job;
  static constexpr Address kFirstAddress = Address{1} << 62;  // far above the host's

  double count(const Job& job);
  double count_attention(const Job& job);

  Properties properties_;
  Tally tally_;
  std::mutex mutex_;
  Address next_address_ = kFirstAddress;
  std::map<Address, std::vector<std::byte>> fetched_;
};

}  // namespace hone::gpu
