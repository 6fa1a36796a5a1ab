#include "plan/checkup.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/process.h"
#include "base/shared_library.h"
#include "device/absent.h"
#include "device/cpu/compiler.h"
#include "graph/lone_sequence.h"
#include "graph/reference_runner.h"
#include "plan/gpu/load.h"
#include "plan/load.h"
#include "plan/made_up_model.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using Report = std::function<void(const Finding&)>;

// The first line, with names in place of the folders that may hold a person's.
std::string impersonal(std::string text) {
  text.erase(std::min(text.find('\n'), text.size()));
  std::error_code none;
  std::vector<std::pair<std::string, std::string>> folders{
      {cache_folder().string(), "<cache>"},
      {tools_folder().string(), "<tools>"},
      {executable_path().parent_path().parent_path().string(), "<hone>"},
      {(fs::temp_directory_path(none) / "").parent_path().string(), "<temporary>"},
      {home_folder().string(), "~"}};
  std::ranges::sort(folders, std::greater(), [](const auto& folder) { return folder.first.size(); });
  for (const auto& [path, name] : folders) {
    if (path.size() <= 1) continue;
    for (size_t at = 0; (at = text.find(path, at)) != std::string::npos; at += name.size()) {
      text.replace(at, path.size(), name);
    }
  }
  return text;
}

// `check` describes what it found, or throws.
void attempt(const Report& report, const std::string& subject, const std::string& about,
             const std::function<std::string()>& check) {
  Finding finding{.subject = subject};
  try {
    finding.detail = check();
  } catch (const std::exception& error) {
    finding = {Finding::Result::failed, subject, error.what()};
  }
  finding.detail = impersonal(about + finding.detail);
  report(finding);
}

// Stored kernels would hide a broken compiler, so this one is always new.
std::string check_compiler() {
  const SharedLibrary library("hone doctor", Compiler(usable_tiers()[0]).compile(R"(
      extern "C" [[gnu::visibility("default")]] int square(int x) { return x * x; })"));
  if (library.function<int(int)>("square")(12) != 144) fail("its code gives wrong results; install Hone again");
  const std::string version =
      run_process({(tools_folder() / program_file("clang")).string(), "--version"}, "", std::chrono::minutes(1)).output;
  return version.substr(0, version.find(" ("));  // where it was built from follows
}

std::string check_cache() {
  const fs::path probe = unique_name(cache_folder() / "doctor", "");
  replace_file(probe, "");
  fs::remove(probe);
  return format_bytes(fs::space(cache_folder()).available) + " free on its disk";
}

// Those of a prompt that crosses a page, then of one more token.
std::vector<float> logits_of(Runner& runner) {
  std::vector<Token> tokens(kPageTokens + 7);
  std::iota(tokens.begin(), tokens.end(), 0);
  LoneSequence sequence(runner, 2 * kPageTokens);
  std::vector<float> logits;
  for (const std::span<Token> step : {std::span(tokens).first(tokens.size() - 1), std::span(tokens).last(1)}) {
    const std::span<float> row = sequence.feed(step, 1).back();
    logits.insert(logits.end(), row.begin(), row.end());
  }
  return logits;
}

class Trials {
 public:
  [[nodiscard]] std::string on_cpu() const {
    const auto runner = load_runner(model_.graph, {.tuning = Tuning::off}, std::span(usable_tiers()).first(1));
    return judge(*runner);
  }

  [[nodiscard]] std::string on_gpu(const std::shared_ptr<gpu::Device>& device) const {
    return judge(*gpu::load_runner(device, model_.graph, {.tuning = Tuning::off, .step_tokens = 128}));
  }

 private:
  std::string judge(Runner& runner) const {
    constexpr double kTolerance = 0.06;  // for 8-bit activations and cache
    ReferenceRunner reference(model_.graph);
    RelativeError error;
    error.add(logits_of(runner), logits_of(reference));
    const std::string text = fmt::format("a tiny model is {:.1f}% from the reference", 100 * error.value());
    if (!(error.value() < kTolerance)) fail("{}; please report this", text);
    return text;
  }

  MadeUpModel model_;
};

void check_gpus(const Report& report, const std::string& api,
                std::vector<std::shared_ptr<gpu::Device>> open(const gpu::Features&)) {
  std::vector<std::shared_ptr<gpu::Device>> devices;
  std::string absence = "no device";
  try {
    devices = open({});
  } catch (const gpu::Absent& error) {
    absence = error.what();
  } catch (const Error& error) {
    return report({Finding::Result::failed, api, impersonal(error.what())});
  }
  if (devices.empty()) report({Finding::Result::absent, api, impersonal(absence)});
  for (const auto& device : devices) {
    const gpu::Properties& is = device->properties();
    attempt(report, api, fmt::format("{}, {}: ", is.name, format_bytes(is.memory)),
            [&] { return Trials().on_gpu(device); });
  }
}

}  // namespace

void check_up(const Report& report) {
  attempt(report, "compiler", "", check_compiler);
  attempt(report, "cache", "", check_cache);
  attempt(report, "cpu", usable_tiers()[0].name + ": ", [] { return Trials().on_cpu(); });
  check_gpus(report, "cuda", gpu::open_cuda_devices);
  check_gpus(report, "vulkan", gpu::open_vulkan_devices);
  check_gpus(report, "metal", gpu::open_metal_devices);
}

}  // namespace hone
