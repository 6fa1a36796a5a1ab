// Lavapipe, made to report what the drivers of other machines do.

#include <gmock/gmock.h>

#include "base/numbers.h"
#include "device/vulkan/instance.h"
#include "device/vulkan/open.h"
#include "hone/error.h"

namespace hone::gpu::vulkan {
namespace {

template <class Structure>
Structure* find_in(void* head, VkStructureType type) {
  auto* link = static_cast<VkBaseOutStructure*>(head);
  while (link != nullptr && link->sType != type) link = link->pNext;
  return reinterpret_cast<Structure*>(link);
}

VkDriverId& driver_in(VkPhysicalDeviceProperties2* properties) {
  return find_in<VkPhysicalDeviceVulkan12Properties>(properties,
                                                     VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES)
      ->driverID;
}

// These machines are 1,024 times smaller than life.
constexpr size_t gib(double count) { return static_cast<size_t>(count * kMiB); }

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kMapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

// An AMD chip whose memory is a carve-out, and a share (GTT) of the system's.
struct Apu {
  bool radv = false;
  size_t carve_out = 0;
  size_t gtt = 0;
  size_t available = 0;  // of the system's memory, before any is taken
  std::vector<VkMemoryHeap> heaps;
  std::vector<VkMemoryType> types;

  std::array<size_t, VK_MAX_MEMORY_HEAPS> used{};

  [[nodiscard]] size_t used_of(bool local) const {
    size_t bytes = 0;
    for (size_t heap = 0; heap < heaps.size(); ++heap) bytes += (heaps[heap].flags != 0) == local ? used[heap] : 0;
    return bytes;
  }
  // The kernel puts local memory in the carve-out until that is full.
  [[nodiscard]] size_t system_used() const {
    return used_of(false) + used_of(true) - std::min(used_of(true), carve_out);
  }

  [[nodiscard]] size_t budget(size_t heap) const {
    if (!radv) return heaps[heap].size / 20 * 19;
    const size_t free = carve_out + gtt - used[0] - used[1];
    const size_t local = std::min(free * 2 / 3, heaps[1].size - std::min(heaps[1].size, used[1]));
    return used[heap] + (heap == 1 ? local : free - local);
  }
};

// As in Mesa's radv_physical_device.c, two thirds of all memory are called local.
Apu under_radv(size_t carve_out, size_t gtt, size_t available) {
  const size_t local = (carve_out + gtt) * 2 / 3;
  return {true,
          carve_out,
          gtt,
          available,
          {{carve_out + gtt - local, 0}, {local, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}},
          {{kLocal, 1}, {kMapped, 0}, {kLocal | kMapped, 1}, {kCached, 0}}};
}

// A Strix Halo at 96 + 32 GB. The host cannot map a third of the carve-out.
Apu under_windows(size_t available) {
  return {false,
          gib(96),
          gib(16),
          available,
          {{gib(32), VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {gib(16), 0}, {gib(64), VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}},
          {{kLocal, 0}, {kMapped, 1}, {kLocal | kMapped, 2}, {kCached, 1}}};
}

class UnifiedMemory : public testing::Test {
 protected:
  void open(Apu chosen) {
    apu = std::move(chosen);
    const auto vk = std::make_shared<Instance>();
    vk->system_memory = [] { return SystemMemory{.available = apu.available - apu.system_used()}; };
    vk->dedicated_video_memory = [](uint32_t, uint32_t) { return apu.carve_out; };
    vk->GetPhysicalDeviceMemoryProperties2 = report_memory;
    vk->GetBufferMemoryRequirements = [](VkDevice device, VkBuffer buffer, VkMemoryRequirements* needs) {
      real().GetBufferMemoryRequirements(device, buffer, needs);
      needs->memoryTypeBits = ~0U;
    };
    vk->AllocateMemory = allocate;
    vk->GetPhysicalDeviceProperties2 = [](VkPhysicalDevice device, VkPhysicalDeviceProperties2* out) {
      real().GetPhysicalDeviceProperties2(device, out);
      out->properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
      driver_in(out) = apu.radv ? VK_DRIVER_ID_MESA_RADV : VK_DRIVER_ID_AMD_PROPRIETARY;
    };
    device_ = open_devices({}, vk).at(0);
  }

  // Takes whole GiB until no more are free, and returns how many.
  size_t fill() {
    while (device_->free_bytes() >= gib(1)) held_.push_back(device_->allocate(gib(1) - 256, Place::device));
    EXPECT_THROW((void)device_->allocate(gib(1), Place::device), Error);
    return held_.size();
  }

  static inline Apu apu;
  std::shared_ptr<Device> device_;
  std::vector<std::unique_ptr<Memory>> held_;

 private:
  static const Instance& real() {
    static const Instance& instance = *new Instance;
    return instance;
  }

  static void report_memory(VkPhysicalDevice, VkPhysicalDeviceMemoryProperties2* out) {
    out->memoryProperties.memoryHeapCount = apu.heaps.size();
    out->memoryProperties.memoryTypeCount = apu.types.size();
    std::ranges::copy(apu.heaps, out->memoryProperties.memoryHeaps);
    std::ranges::copy(apu.types, out->memoryProperties.memoryTypes);
    auto* budget = static_cast<VkPhysicalDeviceMemoryBudgetPropertiesEXT*>(out->pNext);
    for (size_t heap = 0; budget != nullptr && heap < apu.heaps.size(); ++heap) {
      budget->heapBudget[heap] = apu.budget(heap);
      budget->heapUsage[heap] = apu.used[heap];
    }
  }

  static VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* request, const VkAllocationCallbacks*,
                           VkDeviceMemory* memory) {
    apu.used[apu.types.at(request->memoryTypeIndex).heapIndex] += request->allocationSize;
    EXPECT_LE(apu.system_used(), std::min(apu.gtt, apu.available));
    VkMemoryAllocateInfo plain = *request;
    plain.memoryTypeIndex = 0;
    return real().AllocateMemory(device, &plain, nullptr, memory);
  }
};

TEST_F(UnifiedMemory, ACarveOutUnderRadvAddsToTheSystemsMemory) {
  open(under_radv(gib(96), gib(15.5), gib(28)));
  EXPECT_TRUE(device_->properties().unified);
  EXPECT_EQ(device_->properties().memory, gib(111.5));
  EXPECT_EQ(device_->properties().dedicated, gib(96));
  EXPECT_EQ(device_->free_bytes(), gib(111.5));
  EXPECT_EQ(fill(), 111);
  EXPECT_EQ(apu.system_used(), gib(15));
}

TEST_F(UnifiedMemory, ABusySystemLeavesTheCarveOut) {
  open(under_radv(gib(96), gib(15.5), gib(4)));
  EXPECT_EQ(device_->free_bytes(), gib(100));
  EXPECT_EQ(fill(), 100);
}

TEST_F(UnifiedMemory, ALargeGttIsOnlyAsFreeAsTheSystem) {
  open(under_radv(gib(0.5), gib(120), gib(90)));
  EXPECT_EQ(device_->properties().dedicated, gib(0.5));
  EXPECT_EQ(device_->free_bytes(), gib(90.5));
  EXPECT_EQ(fill(), 90);
}

TEST_F(UnifiedMemory, BothLocalHeapsUnderWindowsAreFilledWithinTheirBudgets) {
  open(under_windows(gib(25)));
  EXPECT_EQ(device_->properties().dedicated, gib(96));
  EXPECT_NEAR(device_->free_bytes(), gib(106.4), gib(0.01));
  while (held_.size() < 90) held_.push_back(device_->allocate(gib(1) - 256, Place::device));
  EXPECT_EQ(apu.system_used(), 0);
  while (held_.size() < 105) held_.push_back(device_->allocate(gib(1) - 256, Place::device));
  EXPECT_THAT(std::span(apu.used).first(3), testing::ElementsAre(gib(30), gib(15), gib(60)));
}

TEST_F(UnifiedMemory, TheHostReachesACarveOutThroughCachedMemory) {
  open(under_radv(gib(96), gib(64), gib(64)));
  const auto memory = device_->allocate(4, Place::device);
  EXPECT_EQ(memory->host, nullptr);
  const std::array sent{std::byte{1}, std::byte{2}, std::byte{3}, std::byte{4}};
  std::array<std::byte, 4> received{};
  device_->upload(*memory, 0, sent);
  device_->download(*memory, 0, received);
  EXPECT_EQ(received, sent);
}

struct Chip {
  const char* name;
  uint32_t vendor;
  VkDriverId driver;
  uint32_t fewest_lanes;
  bool mixed_dot;  // of signed and unsigned bytes, in one instruction
  bool integrated;
  bool uses_matrices;
};

constexpr uint32_t kAmd = 0x1002;
constexpr uint32_t kIntel = 0x8086;
constexpr Chip kChips[] = {
    {"ArcA770", kIntel, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 8, true, false, false},
    {"ArcA770OnWindows", kIntel, VK_DRIVER_ID_INTEL_PROPRIETARY_WINDOWS, 8, true, false, false},
    {"ArrowLake", kIntel, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 8, true, true, false},
    {"ArrowLakeOnWindows", kIntel, VK_DRIVER_ID_INTEL_PROPRIETARY_WINDOWS, 8, true, true, true},
    {"ArcB580", kIntel, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 16, true, false, true},
    {"VegaOnWindows", kAmd, VK_DRIVER_ID_AMD_PROPRIETARY, 64, false, false, false},
    {"Rdna2OnWindows", kAmd, VK_DRIVER_ID_AMD_PROPRIETARY, 32, false, false, false},
    {"Rdna2OnAmdvlk", kAmd, VK_DRIVER_ID_AMD_OPEN_SOURCE, 32, false, false, false},
    {"Rdna3OnWindows", kAmd, VK_DRIVER_ID_AMD_PROPRIETARY, 32, true, false, true},
    {"Rdna3OnRadv", kAmd, VK_DRIVER_ID_MESA_RADV, 32, true, false, true},
    {"GeForce", 0x10de, VK_DRIVER_ID_NVIDIA_PROPRIETARY, 32, false, false, true},
};

class CooperativeMatrices : public testing::TestWithParam<Chip> {};

TEST_P(CooperativeMatrices, AreUsedOnlyWhereTheyHelp) {
  const auto vk = std::make_shared<Instance>();
  static PFN_vkGetPhysicalDeviceProperties2 get_properties;
  get_properties = vk->GetPhysicalDeviceProperties2;
  vk->GetPhysicalDeviceProperties2 = [](VkPhysicalDevice device, VkPhysicalDeviceProperties2* out) {
    get_properties(device, out);
    const Chip& chip = GetParam();
    out->properties.vendorID = chip.vendor;
    out->properties.deviceType =
        chip.integrated ? VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU : VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    driver_in(out) = chip.driver;
    auto* sizes = find_in<VkPhysicalDeviceSubgroupSizeControlProperties>(
        out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
    sizes->minSubgroupSize = chip.fewest_lanes;
    sizes->maxSubgroupSize = chip.vendor == kAmd ? 64 : 32;
    find_in<VkPhysicalDeviceShaderIntegerDotProductProperties>(
        out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES)
        ->integerDotProduct4x8BitPackedMixedSignednessAccelerated = chip.mixed_dot;
  };
  vk->GetPhysicalDeviceCooperativeMatrixPropertiesKHR = [](VkPhysicalDevice, uint32_t* count,
                                                           VkCooperativeMatrixPropertiesKHR* out) {
    *count = 1;
    if (out == nullptr) return VK_SUCCESS;
    out->MSize = out->NSize = out->KSize = 16;
    out->AType = out->BType = VK_COMPONENT_TYPE_FLOAT16_KHR;
    out->CType = out->ResultType = VK_COMPONENT_TYPE_FLOAT32_KHR;
    out->scope = VK_SCOPE_SUBGROUP_KHR;
    return VK_SUCCESS;
  };
  const auto device = open_devices({}, vk).at(0);
  EXPECT_EQ(device->properties().features.matrices, GetParam().uses_matrices);
  EXPECT_EQ(device->properties().tile, GetParam().uses_matrices ? 16 : 8);
}

INSTANTIATE_TEST_SUITE_P(, CooperativeMatrices, testing::ValuesIn(kChips),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace hone::gpu::vulkan
