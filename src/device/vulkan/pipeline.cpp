#include "device/vulkan/pipeline.h"

#include "base/entries.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/temporary_folder.h"

namespace hone::gpu::vulkan {
namespace {

constexpr uint32_t kSpirvMagic = 0x07230203;

// What the driver has put in a pipeline cache; empty if it does not say.
std::string contents_of(const Context& context, VkPipelineCache cache) {
  size_t size = 0;
  if (context.vk.GetPipelineCacheData(context.device(), cache, &size, nullptr) != VK_SUCCESS) return {};
  std::string data(size, '\0');
  if (context.vk.GetPipelineCacheData(context.device(), cache, &size, data.data()) != VK_SUCCESS) return {};
  return data.substr(0, size);
}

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

std::string compile_glsl(const CompilerTool& glslang, std::string_view source) {
  const TemporaryFolder folder;
  const std::filesystem::path output = folder.path() / "kernel.spv";
  glslang.compile({"--stdin", "-S", "comp", "--target-env", "vulkan1.2", "--source-entrypoint", "main", "-e",
                   "hone_kernel", "-o", output.string()},
                  fmt::format("#version 460\n#extension GL_GOOGLE_cpp_style_line_directive : require\n{}", source),
                  {"glslang"});
  return read_file(output);
}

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

  // Each kernel has a pipeline cache of its own. Drivers trust what they are given, so its checksum matters.
  const Entries entries(cache_folder() / "vulkan");
  const Digest key = digest(image, digest(adapter.properties.identity));
  const std::string stored = entries.read(key).value_or("");
  const VkPipelineCacheCreateInfo initial{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                          .initialDataSize = stored.size(),
                                          .pInitialData = stored.data()};
  const auto cache = context.make<VkPipelineCache>(context.vk.CreatePipelineCache, context.vk.DestroyPipelineCache,
                                                   initial, "load a kernel");
  VkPipeline pipeline = VK_NULL_HANDLE;
  const VkResult result =
      context.vk.CreateComputePipelines(context.device(), cache.get(), 1, &info, nullptr, &pipeline);
  if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST && result != VK_ERROR_OUT_OF_DEVICE_MEMORY) {
    throw CompileError("Vulkan cannot compile a kernel: " + cause(result), image,
                       fmt::format("vkCreateComputePipelines returned {}", static_cast<int>(result)));
  }
  context.check(result, "compile a kernel");
  pipeline_ = context.own(pipeline, context.vk.DestroyPipeline);
  if (stored.empty()) entries.try_write(key, contents_of(context, cache.get()));
}

}  // namespace hone::gpu::vulkan
