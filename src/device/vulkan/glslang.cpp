#include "device/vulkan/glslang.h"

#include <chrono>

#include "base/fail.h"
#include "base/files.h"
#include "base/process.h"
#include "base/temporary_folder.h"
#include "device/compiler_log.h"
#include "device/cpu/compiler.h"

namespace hone::gpu::vulkan {
namespace {

constexpr std::chrono::seconds kTimeout{300};
constexpr std::string_view kHeading = "#version 460\n#extension GL_GOOGLE_cpp_style_line_directive : require\n";

}  // namespace

Glslang::Glslang() : program_(tools_folder() / program_file("glslang")) {
  std::error_code error;
  const auto modified = std::filesystem::last_write_time(program_, error);
  if (error) fail("the kernel compiler {} is missing; install or build Hone again", program_.string());
  identity_ = fmt::format("glslang {} {}", std::filesystem::file_size(program_), modified.time_since_epoch().count());
}

std::string Glslang::compile(std::string_view source) const {
  const std::string text = fmt::format("{}{}", kHeading, source);
  const TemporaryFolder folder;
  const std::filesystem::path output = folder.path() / "kernel.spv";
  const ProcessResult result = run_process({program_.string(), "--stdin", "-S", "comp", "--target-env", "vulkan1.2",
                                            "--source-entrypoint", "main", "-e", "hone_kernel", "-o", output.string()},
                                           text, kTimeout);
  if (result.succeeded()) return read_file(output);
  const std::string log = result.output + result.errors;
  throw CompileError(
      result.end == ProcessResult::End::exited
          ? fmt::format("the GLSL compiler failed ({})", first_error(log, "ERROR"))
          : fmt::format(
                "the kernel compiler was killed, or did not finish in {} s; try again when the machine is less busy",
                kTimeout.count()),
      text, log);
}

}  // namespace hone::gpu::vulkan
