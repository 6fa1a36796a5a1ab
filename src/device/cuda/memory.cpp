#include "device/cuda/memory.h"

#include <algorithm>

#include "base/memory.h"
#include "base/numbers.h"

namespace hone::gpu::cuda {
namespace {

constexpr size_t kPageBytes = 2 * kMiB;  // a card's; the driver packs smaller allocations together

std::string allocating(size_t bytes) { return "allocate " + format_bytes(bytes); }

}  // namespace

CudaMemory::CudaMemory(const Context& context, size_t bytes, Place place) : cleanup_(context) {
  context.enter();
  size = std::max<size_t>(bytes, 4);  // the driver refuses to allocate nothing
  if (place == Place::host) {
    pin(context);
  } else if (place == Place::pinned) {
    pin_huge_pages(context);
  } else if (size >= kPageBytes && context.attribute(kHasVirtualMemory) != 0) {
    map(context);
  } else {
    allocate(context);
  }
  size = bytes;
}

void CudaMemory::pin(const Context& context) {
  const Driver& driver = context.driver;
  void* pinned = nullptr;
  context.check(driver.cuMemHostAlloc(&pinned, size, kMapToDevice), allocating(size) + " of main memory for work");
  cleanup_.add(driver.cuMemFreeHost, pinned);
  context.check(driver.cuMemHostGetDevicePointer_v2(&address, pinned, 0), "map main memory");
  host = static_cast<std::byte*>(pinned);
}

// The driver's own pages are small, which slows both their pinning and the CPU's reading.
void CudaMemory::pin_huge_pages(const Context& context) {
  const Driver& driver = context.driver;
  pages_ = Reservation(size, Reservation::Pages::huge);
  host = pages_.data();
  // Some systems cannot pin a program's own memory, and any refusal means the same to the caller.
  const Result result = driver.cuMemHostRegister_v2(host, size, kMapToDevice);
  context.check(result == kSuccess || is_sticky(result) ? result : kOutOfMemory, "pin " + format_bytes(size));
  cleanup_.add(driver.cuMemHostUnregister, static_cast<void*>(host));
  context.check(driver.cuMemHostGetDevicePointer_v2(&address, host, 0), "map main memory");
}

void CudaMemory::allocate(const Context& context) {
  context.check(context.driver.cuMemAlloc_v2(&address, size), allocating(size));
  cleanup_.add(context.driver.cuMemFree_v2, address);
}

// Mapped memory goes straight back to the system when it is freed, with no wait for the card to fall idle.
void CudaMemory::map(const Context& context) {
  const Driver& driver = context.driver;
  const std::string action = allocating(size);
  const Allocation kind{.location = {.id = context.device()}};
  size_t granule = 0;
  context.check(driver.cuMemGetAllocationGranularity(&granule, &kind, 0), action);
  const size_t bytes = round_up(size, granule);

  Physical physical = 0;
  context.check(driver.cuMemCreate(&physical, bytes, &kind, 0), action);
  cleanup_.add(driver.cuMemRelease, physical);
  context.check(driver.cuMemAddressReserve(&address, bytes, 0, 0, 0), action);
  cleanup_.add(driver.cuMemAddressFree, address, bytes);
  context.check(driver.cuMemMap(address, bytes, 0, physical, 0), action);
  cleanup_.add(driver.cuMemUnmap, address, bytes);
  const Access access{.location = kind.location};
  context.check(driver.cuMemSetAccess(address, bytes, &access, 1), action);
}

}  // namespace hone::gpu::cuda
