#include "device/vulkan/adapter.h"

#include <fmt/ranges.h>

#include <array>
#include <span>
#include <utility>

#include "base/fail.h"

namespace hone::gpu::vulkan {
namespace {

constexpr int kPlainTile = 8;  // of the prelude's tiles in plain arithmetic

struct Features {
  VkPhysicalDeviceFeatures2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};

  Features() {
    chain(core, v11);
    chain(core, v12);
  }
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;
};

// What a device says of itself. The structures of extensions that it lacks stay zero.
struct Report {
  std::vector<VkExtensionProperties> extensions;
  Features features;
  VkPhysicalDeviceProperties2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceShaderIntegerDotProductProperties dot{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};

  Report(const Instance& vk, VkPhysicalDevice device) {
    vk.GetPhysicalDeviceProperties(device, &core.properties);
    if (core.properties.apiVersion < VK_API_VERSION_1_2) {
      fail("the driver of {} is older than Vulkan 1.2; update it", core.properties.deviceName);
    }
    extensions = enumerate(VkExtensionProperties{}, vk.EnumerateDeviceExtensionProperties, device, nullptr);
    chain(core, v11);
    chain(core, v12);
    if (lists(extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
      chain(core, sizes);
      chain(features.core, features.sizes);
    }
    if (lists(extensions, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) chain(core, amd);
    if (lists(extensions, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) chain(core, nvidia);
    if (lists(extensions, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
      chain(core, dot);
      chain(features.core, features.dot);
    }
    if (lists(extensions, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) chain(features.core, features.matrices);
    vk.GetPhysicalDeviceProperties2(device, &core);
    vk.GetPhysicalDeviceFeatures2(device, &features.core);
  }
};

void require_baseline(const Report& report, int lanes) {
  constexpr VkSubgroupFeatureFlags kOperations =
      VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  const std::pair<bool, const char*> needs[] = {
      {report.features.v12.bufferDeviceAddress, "buffer device addresses"},
      {report.features.core.features.shaderInt64, "64-bit integers"},
      {report.features.v11.storageBuffer16BitAccess, "16-bit storage"},
      {report.features.v12.storageBuffer8BitAccess, "8-bit storage"},
      {(report.v11.subgroupSupportedOperations & kOperations) == kOperations, "subgroup shuffles and arithmetic"},
      {lanes >= 8 && lanes <= 64, "subgroups of 8 to 64 threads"}};
  for (const auto& [met, what] : needs) {
    if (!met) fail("{} lacks Vulkan's {}; a newer driver may have them", report.core.properties.deviceName, what);
  }
}

// Some drivers offer cooperative matrices that llama.cpp has measured to be slower than plain arithmetic.
bool matrices_help(const Report& report) {
  constexpr uint32_t kIntel = 0x8086;
  const VkPhysicalDeviceProperties& core = report.core.properties;
  const VkDriverId driver = report.v12.driverID;
  if (driver == VK_DRIVER_ID_AMD_PROPRIETARY || driver == VK_DRIVER_ID_AMD_OPEN_SOURCE) {
    // These offer them on every chip. The matrix unit came with RDNA3, as did this instruction.
    return report.sizes.minSubgroupSize == 32 && report.dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated;
  }
  if (core.vendorID != kIntel) return true;
  // Xe2 is the first with no subgroups of 8. Before it, they help only integrated chips under Windows.
  return report.sizes.minSubgroupSize >= 16 || (core.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU &&
                                                driver == VK_DRIVER_ID_INTEL_PROPRIETARY_WINDOWS);
}

// Rows, columns and depth.
using Shape = std::array<int, 3>;

// The largest matmul that the matrix unit takes in halves and sums in floats, or zeros. One of 8 columns is made
// for subgroups of 8.
Shape matrix_shape(const Instance& vk, VkPhysicalDevice device, int lanes) {
  Shape best{};
  const VkCooperativeMatrixPropertiesKHR blank{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
  for (const auto& offer : enumerate(blank, vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR, device)) {
    const Shape shape{static_cast<int>(offer.MSize), static_cast<int>(offer.NSize), static_cast<int>(offer.KSize)};
    const bool types = offer.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && offer.BType == offer.AType &&
                       offer.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && offer.ResultType == offer.CType;
    const bool sides = std::ranges::all_of(shape, [](int side) { return side == 8 || side == 16; });
    if (types && sides && offer.scope == VK_SCOPE_SUBGROUP_KHR && shape[1] >= std::min(lanes, 16)) {
      best = std::max(best, shape);
    }
  }
  return best;
}

// Narrow subgroups leave each thread more registers: 32 lanes on AMD's RDNA, and 16 on Intel's GPUs.
int choose_lanes(const VkPhysicalDeviceSubgroupSizeControlProperties& sizes) {
  return static_cast<int>(std::clamp(16u, sizes.minSubgroupSize, sizes.maxSubgroupSize));
}

// A family without graphics, where there is one, keeps long runs out of the desktop's way.
uint32_t compute_family(const Instance& vk, VkPhysicalDevice device) {
  const auto families = enumerate(VkQueueFamilyProperties{}, vk.GetPhysicalDeviceQueueFamilyProperties, device);
  const auto best = std::ranges::max_element(families, {}, [](const VkQueueFamilyProperties& family) {
    return std::pair(family.queueFlags & VK_QUEUE_COMPUTE_BIT, !(family.queueFlags & VK_QUEUE_GRAPHICS_BIT));
  });
  return best - families.begin();
}

// A card's copy engine is a family that can do nothing else. Any family that computes can copy too.
std::optional<uint32_t> other_family(const Instance& vk, VkPhysicalDevice device, uint32_t taken) {
  constexpr VkQueueFlags kBusy = VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT;
  const auto families = enumerate(VkQueueFamilyProperties{}, vk.GetPhysicalDeviceQueueFamilyProperties, device);
  std::optional<uint32_t> found;
  for (uint32_t index = 0; index < families.size(); ++index) {
    const VkQueueFlags flags = families[index].queueFlags;
    if ((flags & ~VK_QUEUE_SPARSE_BINDING_BIT) == VK_QUEUE_TRANSFER_BIT) return index;
    if (index != taken && (flags & kBusy) != 0) found = index;
  }
  return found;
}

// All the heaps of unified memory, which drivers divide at will, or else the card's largest.
uint32_t own_heaps(const VkPhysicalDeviceMemoryProperties& memory, bool unified) {
  if (unified) return (1u << memory.memoryHeapCount) - 1;
  const std::span heaps(memory.memoryHeaps, memory.memoryHeapCount);
  const auto largest = std::ranges::max_element(heaps, {}, [](const VkMemoryHeap& heap) {
    return std::pair(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT, heap.size);
  });
  return 1u << (largest - heaps.begin());
}

int count_units(const Report& report) {
  if (const uint32_t units = std::max(report.amd.activeComputeUnitCount, report.nvidia.shaderSMCount)) {
    return static_cast<int>(units);
  }
  return report.core.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 8;
}

Properties describe(const Report& report, int lanes) {
  const VkPhysicalDeviceProperties& core = report.core.properties;
  const bool software = core.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  uint32_t threads =
      std::min({core.limits.maxComputeWorkGroupInvocations, core.limits.maxComputeWorkGroupSize[0], 1024u});
  if (report.sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) {
    threads = std::min<uint64_t>(threads, uint64_t{report.sizes.maxComputeWorkgroupSubgroups} * lanes);
  }
  return {.api = Api::vulkan,
          .name = core.deviceName,
          .uuid = fmt::format("{:02x}", fmt::join(report.v11.deviceUUID, "")),
          .identity = fmt::format("vulkan {} {:x} {:x} {} {:02x}", core.deviceName, core.deviceID, core.driverVersion,
                                  report.v12.driverInfo, fmt::join(core.pipelineCacheUUID, "")),
          .unified = software || core.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
          .software = software,
          .units = count_units(report),
          .lanes = lanes,
          .most_threads = static_cast<int>(threads),
          .shared_bytes = static_cast<int>(core.limits.maxComputeSharedMemorySize)};
}

}  // namespace

Adapter::Adapter(const Instance& vk, VkPhysicalDevice physical, const Allowed& allowed) : handle(physical) {
  const Report report(vk, handle);
  const Features& has = report.features;

  pins_lanes = has.sizes.subgroupSizeControl && (report.sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
  full_subgroups = has.sizes.computeFullSubgroups;
  const int lanes = pins_lanes ? choose_lanes(report.sizes) : static_cast<int>(report.v11.subgroupSize);
  require_baseline(report, lanes);
  properties = describe(report, lanes);
  properties.unified &= allowed.host_access;

  const bool halves = allowed.features.halves && has.v12.shaderFloat16;
  const bool byte_dot = allowed.features.byte_dot && has.dot.shaderIntegerDotProduct;
  const bool may_multiply = allowed.features.matrices && has.matrices.cooperativeMatrix && has.v12.vulkanMemoryModel &&
                            halves && full_subgroups && matrices_help(report);
  const Shape shape = may_multiply ? matrix_shape(vk, handle, lanes) : Shape{};
  const bool matrices = shape[0] != 0;
  properties.tile = matrices ? std::max(std::ranges::max(shape), allowed.least_tile) : kPlainTile;
  // Vulkan does not promise that a block goes on while another waits for it, so there are no chains.
  properties.features = {.overlap = false,
                         .recordings = allowed.features.recordings,
                         .split_attention = allowed.features.split_attention,
                         .matrices = matrices,
                         .byte_dot = byte_dot,
                         .halves = halves,
                         .chains = false,
                         .handovers = allowed.features.handovers};
  budget = lists(report.extensions, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  overflows = properties.unified && report.v12.driverID == VK_DRIVER_ID_MESA_RADV;
  portability = lists(report.extensions, "VK_KHR_portability_subset");
  queue_family = compute_family(vk, handle);
  if (properties.features.handovers && !properties.unified) copy_family = other_family(vk, handle, queue_family);
  pushed_arguments = static_cast<int>(std::min(report.core.properties.limits.maxPushConstantsSize, 256u) / 8 - 1);

  VkPhysicalDeviceMemoryProperties2 reported{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  vk.GetPhysicalDeviceMemoryProperties2(handle, &reported);
  memory = reported.memoryProperties;
  heaps = own_heaps(memory, properties.unified);
  for (uint32_t heap = 0; heap < memory.memoryHeapCount; ++heap) {
    if (heaps >> heap & 1) properties.memory += memory.memoryHeaps[heap].size;
  }
  // The heaps do not show it: RADV calls two thirds of all unified memory local, whatever the firmware has set aside.
  if (const VkPhysicalDeviceProperties& core = report.core.properties; properties.unified) {
    properties.dedicated = std::min(properties.memory, vk.dedicated_video_memory(core.vendorID, core.deviceID));
  }

  const std::pair<const char*, int> defines[] = {
      {"PUSHED_ARGUMENTS", pushed_arguments},
      {"IS_SOFTWARE", properties.software},
      {"HAS_HALVES", halves},
      {"HAS_BYTE_DOT", byte_dot},
      {"HAS_MATRICES", matrices},
      {"UNIT_ROWS", shape[0]},
      {"UNIT_COLUMNS", shape[1]},
      {"UNIT_DEPTH", shape[2]},
      {"ROUNDS_HALVES", halves && report.v12.shaderRoundingModeRTEFloat16},
      {"KEEPS_TINY_HALVES", halves && report.v12.shaderDenormPreserveFloat16},
      {"KEEPS_NANS", report.v12.shaderSignedZeroInfNanPreserveFloat32}};
  for (const auto& [name, value] : defines) properties.defines += fmt::format("#define {} {}\n", name, value);
}

VkDevice Adapter::create_device(const Instance& vk) const {
  Features wanted;
  wanted.core.features.shaderInt64 = true;
  wanted.v11.storageBuffer16BitAccess = true;
  wanted.v12.storageBuffer8BitAccess = true;
  wanted.v12.bufferDeviceAddress = true;
  wanted.v12.shaderFloat16 = properties.features.halves;
  wanted.v12.vulkanMemoryModel = properties.features.matrices;
  wanted.sizes.subgroupSizeControl = pins_lanes;
  wanted.sizes.computeFullSubgroups = full_subgroups;
  wanted.dot.shaderIntegerDotProduct = true;
  wanted.matrices.cooperativeMatrix = true;

  std::vector<const char*> extensions;
  const auto enable = [&](const char* extension, auto& features) {
    extensions.push_back(extension);
    chain(wanted.core, features);
  };
  if (pins_lanes || full_subgroups) enable(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, wanted.sizes);
  if (properties.features.byte_dot) enable(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, wanted.dot);
  if (properties.features.matrices) enable(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, wanted.matrices);
  if (budget) extensions.push_back(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  if (portability) extensions.push_back("VK_KHR_portability_subset");

  const float priority = 1;
  const auto queue_of = [&](uint32_t family) {
    return VkDeviceQueueCreateInfo{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = family,
                                   .queueCount = 1,
                                   .pQueuePriorities = &priority};
  };
  const std::array queues{queue_of(queue_family), queue_of(copy_family.value_or(0))};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &wanted.core,
                                .queueCreateInfoCount = copy_family ? 2U : 1U,
                                .pQueueCreateInfos = queues.data(),
                                .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                .ppEnabledExtensionNames = extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(vk.CreateDevice(handle, &info, nullptr, &device), "open " + properties.name);
  return device;
}

}  // namespace hone::gpu::vulkan
