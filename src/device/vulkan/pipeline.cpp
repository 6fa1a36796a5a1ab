#include "device/vulkan/pipeline.h"

#include "base/fail.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/hash.h"
#include "device/compiler_log.h"

namespace hone::gpu::vulkan {
namespace {

constexpr uint32_t kSpirvMagic = 0x07230203;

// The driver's cache for one kernel. Its file begins with a digest, since drivers trust what they are given.
class StoredCache {
 public:
  StoredCache(const Context& context, std::string_view image)
      : context_(context),
        key_(digest(image, digest(context.adapter.properties.identity))),
        path_(cache_folder() / "vulkan" / key_.hex()) {
    const std::string data = read();
    found_ = !data.empty();
    const VkPipelineCacheCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                         .initialDataSize = data.size(),
                                         .pInitialData = data.data()};
    cache_ = context.make<VkPipelineCache>(context.vk.CreatePipelineCache, context.vk.DestroyPipelineCache, info,
                                           "load a kernel");
  }

  [[nodiscard]] VkPipelineCache handle() const { return cache_.get(); }

  void save() const {
    if (found_) return;
    size_t size = 0;
    if (context_.vk.GetPipelineCacheData(context_.device(), handle(), &size, nullptr) != VK_SUCCESS) return;
    std::string data(size, '\0');
    if (context_.vk.GetPipelineCacheData(context_.device(), handle(), &size, data.data()) != VK_SUCCESS) return;
    data.resize(size);
    try {
      replace_file(path_, digest(data, key_).hex() + data);
    } catch (const Error&) {  // the next start only takes longer
    }
  }

 private:
  [[nodiscard]] std::string read() const {
    try {
      const std::string file = read_file(path_);
      std::string data = file.substr(std::min(file.size(), key_.hex().size()));
      return file.starts_with(digest(data, key_).hex()) ? data : "";
    } catch (const Error&) {
      return {};
    }
  }

  const Context& context_;
  Digest key_;
  std::filesystem::path path_;
  bool found_ = false;
  Owned<VkPipelineCache> cache_;
};

Owned<VkShaderModule> load_shader(const Context& context, std::string_view image) {
  std::vector<uint32_t> words(image.size() / 4 + 1);
  std::ranges::copy(image, reinterpret_cast<char*>(words.data()));
  if (image.size() % 4 != 0 || words[0] != kSpirvMagic) fail("a kernel is not SPIR-V; delete Hone's cache folder");
  const VkShaderModuleCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = image.size(), .pCode = words.data()};
  return context.make<VkShaderModule>(context.vk.CreateShaderModule, context.vk.DestroyShaderModule, info,
                                      "load a kernel");
}

}  // namespace

Pipeline::Pipeline(const Context& context, VkPipelineLayout layout, std::string_view image) {
  const Adapter& adapter = context.adapter;
  const Owned<VkShaderModule> shader = load_shader(context, image);
  VkPipelineShaderStageCreateInfo stage{.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                        .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                        .module = shader.get(),
                                        .pName = "hone_kernel"};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo lanes{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(adapter.properties.lanes)};
  if (adapter.pins_lanes) chain(stage, lanes);
  if (adapter.full_subgroups) stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;

  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .stage = stage, .layout = layout};
  const StoredCache cache(context, image);
  VkPipeline pipeline = VK_NULL_HANDLE;
  const VkResult result =
      context.vk.CreateComputePipelines(context.device(), cache.handle(), 1, &info, nullptr, &pipeline);
  if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST && result != VK_ERROR_OUT_OF_DEVICE_MEMORY) {
    throw CompileError("Vulkan cannot compile a kernel: " + cause(result), image,
                       fmt::format("vkCreateComputePipelines returned {}", static_cast<int>(result)));
  }
  context.check(result, "compile a kernel");
  pipeline_ = context.own(pipeline, context.vk.DestroyPipeline);
  cache.save();
}

}  // namespace hone::gpu::vulkan
