#include "toolchain.h"

#include <dlfcn.h>
#include <elf.h>
#include <execinfo.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "settings.h"

namespace emulator {
namespace {

// Unoptimised code is quick to compile, and keeps each call where the source has it, which call_path() relies on.
constexpr std::string_view kFlags =
    "--no-default-config -O0 -march=x86-64-v3 -gline-tables-only -gdwarf-4 -ffp-contract=off "
    "-fno-math-errno -fno-exceptions -fno-omit-frame-pointer -fvisibility=hidden -fPIC -nostdinc "
    "-fsanitize=array-bounds,shift-exponent,integer-divide-by-zero -fsanitize-trap=all -ftrap-function=emulator_trap "
    "-Werror=uninitialized -Werror=return-type -DHONE_EMULATED_KERNEL";

std::string contents_of(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

// As one word of a shell command.
std::string word(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

Dl_info library_of(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  return info;
}

// The driver is not told an image's size. The table of sections comes last.
std::string_view whole_image(const void* image) {
  const auto* start = static_cast<const char*>(image);
  if (std::strncmp(start, ELFMAG, SELFMAG) != 0) return {};
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  return {start, header.e_shoff + size_t{header.e_shnum} * header.e_shentsize};
}

}  // namespace

Compiled compile(std::string_view source, std::string_view flags) {
  const TemporaryFile input(source);
  const TemporaryFile object;
  const TemporaryFile output;
  const TemporaryFile log;
  // Asked to link too, Clang would start a second copy of itself.
  const std::string command = fmt::format(
      "{0}/clang {1} -I{2} {3} -c -x c++ - -o - <{5} >{8} 2>{7} && {0}/ld.lld -shared --threads=1 --eh-frame-hdr {8} "
      "{4} -o - >{6} 2>>{7}",
      word(HONE_TOOLS), kFlags, word(HONE_EMULATOR_SOURCE), flags,
      word(std::filesystem::canonical(library_of(reinterpret_cast<void*>(&compile)).dli_fname).string()), input.path(),
      output.path(), log.path(), object.path());
  const bool succeeded = std::system(command.c_str()) == 0;
  return {succeeded ? output.read() : "", log.read()};
}

int toolchain_version() {
  size_t hash = std::hash<std::string>()(std::string(kFlags) + planted_bug());
  for (const auto& file : std::filesystem::directory_iterator(HONE_EMULATOR_SOURCE)) {
    if (file.path().extension() != ".cpp") hash ^= std::hash<std::string>()(contents_of(file));
  }
  return static_cast<int>(hash % 1'000'000'000);
}

TemporaryFile::TemporaryFile(std::string_view contents) : descriptor_(memfd_create("kernel", MFD_CLOEXEC)) {
  std::ofstream(path()) << contents;
}
TemporaryFile::~TemporaryFile() { close(descriptor_); }

std::string TemporaryFile::path() const {
  return "/proc" / std::filesystem::read_symlink("/proc/self") / "fd" / std::to_string(descriptor_);
}
std::string TemporaryFile::read() const { return contents_of(path()); }

Library::Library(const void* image)
    : file_(whole_image(image)), handle_(dlopen(file_.path().c_str(), RTLD_NOW | RTLD_LOCAL)) {}

Library::~Library() {
  if (handle_ != nullptr) dlclose(handle_);
}

void* Library::symbol(const char* name) const { return handle_ == nullptr ? nullptr : dlsym(handle_, name); }

std::string source_lines(const void* function) {
  const Dl_info library = library_of(function);
  void* frames[32];
  const int depth = backtrace(frames, std::size(frames));
  std::string calls;
  for (int i = 0; i < depth; ++i) {
    if (library_of(frames[i]).dli_fbase != library.dli_fbase) continue;
    calls += fmt::format(" {:x}", static_cast<char*>(frames[i]) - static_cast<char*>(library.dli_fbase) - 1);
  }
  const TemporaryFile output;
  const std::string command =
      fmt::format("{} -s -e {}{} >{}", word(HONE_ADDR2LINE), library.dli_fname, calls, output.path());
  if (calls.empty() || std::system(command.c_str()) != 0) return "";

  std::string lines;
  std::istringstream text(output.read());
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with("access.h") || line.starts_with("metal_stdlib") || line.starts_with("emulator")) continue;
    lines += (lines.empty() ? " at " : " < ") + line.substr(0, line.find(' '));
  }
  return lines;
}

}  // namespace emulator
