#include "base/memory.h"

#include <malloc.h>

#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/windows/calls.h"

// After windows.h.
#include <psapi.h>

namespace hone {
namespace {

constexpr size_t kPage = 4 * kKiB;
constexpr size_t kHugePage = 2 * kMiB;

[[noreturn]] void refuse(size_t bytes) {
  fail("cannot reserve {} of addresses; close other programs, or let the paging file grow", format_bytes(bytes));
}

}  // namespace

// A committed page takes no memory until it is touched, but it counts against memory and the paging file together.
// Large pages need a privilege and can never be given back, so "huge" is only an alignment.
Reservation::Reservation(size_t bytes, Pages pages) : size_(bytes) {
  if (bytes == 0) return;
  const size_t alignment = pages == Pages::huge ? kHugePage : kPage;
  void* range = bytes > PTRDIFF_MAX ? nullptr : VirtualAlloc(nullptr, bytes + alignment, MEM_RESERVE, PAGE_NOACCESS);
  if (range == nullptr) refuse(bytes);
  data_ = static_cast<std::byte*>(range) + -reinterpret_cast<uintptr_t>(range) % alignment;
  if (VirtualAlloc(data_, bytes, MEM_COMMIT, PAGE_READWRITE) != nullptr) return;
  VirtualFree(range, 0, MEM_RELEASE);
  refuse(bytes);
}

Reservation::~Reservation() {
  MEMORY_BASIC_INFORMATION range{};
  if (data_ != nullptr && VirtualQuery(data_, &range, sizeof range) != 0) {
    VirtualFree(range.AllocationBase, 0, MEM_RELEASE);
  }
}

void Reservation::release(size_t offset, size_t bytes) {
  const size_t begin = round_up(offset, kPage);
  const size_t end = std::min(offset + bytes, size_) / kPage * kPage;
  if (begin >= end) return;
  VirtualFree(data_ + begin, end - begin, MEM_DECOMMIT);
  if (VirtualAlloc(data_ + begin, end - begin, MEM_COMMIT, PAGE_READWRITE) == nullptr) refuse(end - begin);
}

SystemMemory system_memory() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return {.total = status.ullTotalPhys, .available = status.ullAvailPhys};
}

size_t resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters.WorkingSetSize;
}

void trim_heap() { _heapmin(); }

}  // namespace hone
