// Stands in for NVRTC. Its "cubin" is a shared object for the host.
#include <algorithm>
#include <string>

#include "exports.h"
#include "settings.h"
#include "toolchain.h"

namespace hone::gpu::cuda {

struct OpaqueProgram {
  std::string source;
  emulator::Compiled compiled;
};

namespace {

constexpr int kArchitectures[] = {75, 80, 86, 89, 90, 100, 120};
constexpr Result kCompilationFailed = 6;

constexpr const char* kEntry = R"(
#line 1 "emulator"
#pragma GCC visibility push(default)
extern "C" const int hone_argument_bytes = sizeof(Arguments), hone_threads = THREADS;
extern "C" void hone_entry(const void* arguments) { hone_kernel(*static_cast<const Arguments*>(arguments)); }
#pragma GCC visibility pop
)";

std::string with_planted_bug(std::string source) {
  const std::string bug = emulator::planted_bug();
  const size_t arrow = bug.find("=>");
  const size_t at = arrow == std::string::npos ? arrow : source.rfind(bug.substr(0, arrow));
  return at == std::string::npos ? source : source.replace(at, arrow, bug.substr(arrow + 2));
}

Result give_text(char* out, const std::string& text) {
  std::copy_n(text.c_str(), text.size() + 1, out);
  return kSuccess;
}

}  // namespace

extern "C" {

Result nvrtcVersion(int* major, int* minor) {
  *major = 12;
  return give(minor, emulator::toolchain_version());
}

Result nvrtcGetNumSupportedArchs(int* count) { return give(count, std::size(kArchitectures)); }

Result nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return kSuccess;
}

Result nvrtcCreateProgram(Program* program, const char* source, const char*, int, const char* const*,
                          const char* const*) {
  return give(program, new OpaqueProgram{emulator::miscompiled(with_planted_bug(source))});
}

Result nvrtcDestroyProgram(Program* program) {
  delete *program;
  return give(program, nullptr);
}

Result nvrtcCompileProgram(Program program, int, const char* const*) {
  program->compiled = emulator::fails_with("compile")
                          ? emulator::Compiled{.log = "error: the test asked for it"}
                          : emulator::compile(program->source + kEntry, "-std=c++17 -include twins.h");
  return program->compiled.image.empty() ? kCompilationFailed : kSuccess;
}

Result nvrtcGetProgramLogSize(Program program, size_t* size) { return give(size, program->compiled.log.size() + 1); }
Result nvrtcGetProgramLog(Program program, char* log) { return give_text(log, program->compiled.log); }
Result nvrtcGetCUBINSize(Program program, size_t* size) { return give(size, program->compiled.image.size() + 1); }
Result nvrtcGetCUBIN(Program program, char* image) { return give_text(image, program->compiled.image); }
Result nvrtcGetPTXSize(Program program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
Result nvrtcGetPTX(Program program, char* image) { return nvrtcGetCUBIN(program, image); }

}  // extern "C"
}  // namespace hone::gpu::cuda
