#include "device/cpu/compiler.h"

#include <fmt/ranges.h>

#include <chrono>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/process.h"
#include "base/temporary_folder.h"
#include "base/topology.h"
#include "device/compiler_log.h"
#include "device/cpu/linking.h"

namespace hone {

const char* linked_tools_folder();  // in linked_tools.cpp

namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kTimeout{300};

std::string describe_failure(const ProcessResult& result) {
  if (result.end == ProcessResult::End::killed) {
    return fmt::format("the kernel compiler was killed by signal {}; free some memory and try again", result.code);
  }
  if (result.end == ProcessResult::End::timed_out) {
    return fmt::format("the kernel compiler did not finish in {} s; try again when the machine is less busy",
                       kTimeout.count());
  }
  return fmt::format("the kernel compiler failed ({}); check that the temporary folder has room, or install Hone again",
                     first_error(result.errors));
}

ProcessResult run(const std::vector<std::string>& command, std::string_view source) {
  ProcessResult result = run_process(command, source, kTimeout);
  if (result.end == ProcessResult::End::killed) result = run_process(command, source, kTimeout);
  if (!result.succeeded()) throw CompileError(describe_failure(result), source, result.errors);
  return result;
}

}  // namespace

fs::path tools_folder() {
  const fs::path beside = executable_path().parent_path().parent_path() / "libexec" / "hone";
  return fs::exists(beside) ? beside : linked_tools_folder();  // a program that links Hone may be anywhere
}

Compiler::Compiler(Tier tier, const fs::path& tools, BinaryFormat format) : tier_(std::move(tier)), format_(format) {
  const fs::path clang = tools / program_file("clang");
  const Linking link = linking(format, tier_.architecture);
  std::error_code error;
  const auto modified = fs::last_write_time(clang, error);
  if (error) fail("the kernel compiler {} is missing; install or build Hone again", clang.string());

  command_ = {"--no-default-config", "-std=c++20", "-O2",
              // Arm's inner loops keep the order in which they are written, which suits any out-of-order core.
              tier_.architecture == Architecture::arm64 ? "-mtune=neoverse-n2" : "-mtune=native", "-ffp-contract=off",
              "-fno-math-errno", "-fno-exceptions", "-fno-strict-aliasing", "-fno-stack-protector",
              "-fvisibility=hidden", "-nostdinc", "-nostdlib", "-shared", "-fuse-ld=lld",
              fmt::format("-DHONE_LANES={}", tier_.lanes), fmt::format("-DHONE_BYTE_DOT={:d}", tier_.byte_dot)};
  command_.insert(command_.end(), tier_.flags.begin(), tier_.flags.end());
  command_.insert(command_.end(), link.flags.begin(), link.flags.end());
  identity_ = digest(fmt::format("{} {} {} {} {}", fs::file_size(clang),
                                 static_cast<int64_t>(modified.time_since_epoch().count()), topology().cpu, command_,
                                 link.runtime));
  command_.insert(command_.begin(), clang.string());
  command_.insert(command_.end(), {"--ld-path=" + (tools / program_file(link.linker)).string(), "-x", "c++", "-"});
}

// Only an ELF file is known to come through a pipe intact.
std::string Compiler::compile(std::string_view source) const {
  std::vector<std::string> command = command_;
  if (format_ == BinaryFormat::elf) {
    command.insert(command.end(), {"-o", "-"});
    std::string image = run(command, source).output;
    if (image.empty()) fail("the kernel compiler wrote nothing; install Hone again");
    return image;
  }
  const Linking link = linking(format_, tier_.architecture);
  const TemporaryFolder folder;
  const fs::path output = folder.path() / link.output;
  if (!link.system_stub.empty()) replace_file(folder.path() / "libSystem.tbd", link.system_stub);
  command.insert(command.end(), {"-L", folder.path().string(), "-o", output.string()});
  run(command, link.runtime + std::string(source));
  return read_file(output);
}

}  // namespace hone
