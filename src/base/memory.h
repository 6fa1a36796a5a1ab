#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace hone {

// A range of addresses that reads as zeros and takes memory only where it has been written.
class Reservation {
 public:
  enum class Pages { small, huge };

  Reservation() = default;
  Reservation(size_t bytes, Pages pages);  // aligned to its kind of page
  Reservation(Reservation&& other) noexcept;
  Reservation& operator=(Reservation&& other) noexcept;
  ~Reservation();

  // Gives the whole small pages in a range back to the system; they read as zeros again.
  void release(size_t offset, size_t bytes);
  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

// Bytes, within this process's cgroup limit. `available` never exceeds `total`.
struct SystemMemory {
  size_t total = 0;
  size_t available = 0;
};
SystemMemory system_memory();
size_t resident_bytes();

// Such as "2.1 GiB".
std::string format_bytes(size_t bytes);

// Gives the memory that the allocator holds for later back to the system.
void trim_heap();

// The bytes that the GPU with these PCI ids has to itself, or 0 if the system does not say. For an integrated GPU, that
// is the firmware's carve-out, which system_memory() leaves out.
size_t dedicated_video_memory(uint32_t vendor, uint32_t device);

}  // namespace hone
