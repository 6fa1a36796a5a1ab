#include "device/cpu/compiler.h"

#include <fmt/ranges.h>

#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "base/temporary_folder.h"
#include "base/topology.h"
#include "device/cpu/linking.h"

namespace hone {

Compiler::Compiler(Tier tier, const std::filesystem::path& tools, BinaryFormat format)
    : tier_(std::move(tier)), format_(format), clang_("clang", tools) {
  const Linking link = linking(format, tier_.architecture);
  command_ = {"--no-default-config", "-std=c++20", "-O2",
              // Arm's inner loops keep the order in which they are written, which suits any out-of-order core.
              tier_.architecture == Architecture::arm64 ? "-mtune=neoverse-n2" : "-mtune=native", "-ffp-contract=off",
              "-fno-math-errno", "-fno-exceptions", "-fno-strict-aliasing", "-fno-stack-protector",
              "-fvisibility=hidden", "-nostdinc", "-nostdlib", "-shared", "-fuse-ld=lld",
              fmt::format("-DHONE_LANES={}", tier_.lanes), fmt::format("-DHONE_BYTE_DOT={:d}", tier_.byte_dot)};
  command_.insert(command_.end(), tier_.flags.begin(), tier_.flags.end());
  command_.insert(command_.end(), link.flags.begin(), link.flags.end());
  identity_ = digest(fmt::format("{} {} {} {}", clang_.identity(), topology().cpu, command_, link.runtime));
  command_.insert(command_.end(), {"--ld-path=" + (tools / program_file(link.linker)).string(), "-x", "c++", "-"});
}

// Only an ELF file is known to come through a pipe intact.
std::string Compiler::compile(std::string_view source) const {
  const CompilerTool::Wording wording{"Clang", "check that the temporary folder has room, or install Hone again"};
  std::vector<std::string> command = command_;
  if (format_ == BinaryFormat::elf) {
    command.insert(command.end(), {"-o", "-"});
    std::string image = clang_.compile(command, source, wording).output;
    if (image.empty()) fail("the kernel compiler wrote nothing; install Hone again");
    return image;
  }
  const Linking link = linking(format_, tier_.architecture);
  const TemporaryFolder folder;
  const std::filesystem::path output = folder.path() / link.output;
  if (!link.system_stub.empty()) replace_file(folder.path() / "libSystem.tbd", link.system_stub);
  command.insert(command.end(), {"-L", folder.path().string(), "-o", output.string()});
  clang_.compile(command, link.runtime + std::string(source), wording);
  return read_file(output);
}

}  // namespace hone
