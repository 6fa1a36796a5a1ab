#pragma once

#include "device/tools.h"
#include "device/vulkan/context.h"

namespace hone::gpu::vulkan {

// SPIR-V, from a compute shader that has no #version line.
std::string compile_glsl(const CompilerTool& glslang, std::string_view source);

// A kernel in the device's own code, which the driver makes from SPIR-V and Hone keeps in its cache folder.
class Pipeline final : public Module {
 public:
  Pipeline(const Context& context, VkPipelineLayout layout, std::string_view image);

  [[nodiscard]] VkPipeline handle() const { return pipeline_.get(); }

 private:
  Owned<VkPipeline> pipeline_;
};

}  // namespace hone::gpu::vulkan
