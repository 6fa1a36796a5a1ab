#include "doctor/checkup.h"

#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/memory.h"
#include "base/shared_library.h"
#include "base/topology.h"
#include "device/cpu/compiler.h"
#include "doctor/operators/run.h"
#include "doctor/redact.h"
#include "graph/runner.h"
#include "place/cards.h"

namespace hone::doctor {
namespace {

namespace fs = std::filesystem;
using OnFinding = std::function<void(const Finding&)>;

std::string impersonal(const std::string& text) { return redact(text.substr(0, text.find('\n'))); }

// `check` describes what it found, or throws.
void attempt(const OnFinding& report, const std::string& subject, const std::string& about,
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

std::string check_cache() {
  const fs::path probe = unique_name(cache_folder() / "doctor", "");
  replace_file(probe, "");
  fs::remove(probe);
  return format_bytes(fs::space(cache_folder()).available) + " free on its disk";
}

// A whole model, for a prompt that crosses a KV page and then one more token. A null device is the CPU.
std::string check_model(const std::shared_ptr<gpu::Device>& device) {
  OperatorCase test = *std::ranges::find(operator_cases(), "Hybrid", &OperatorCase::name);
  test.steps = {{kPageTokens + 6}, {1}};
  const Deviation deviation = run_case(test, device, thread_count(0));
  const std::string text = fmt::format("a tiny model is {:.1f}% from the reference", 100 * deviation.error);
  if (!deviation.passed()) fail("{}; please report this", text);
  return text;
}

// What `choice` names must be there.
void check_gpus(const OnFinding& report, const DeviceChoice& choice, gpu::Api api) {
  const std::string name(word_for(api));
  DeviceChoice named = choice;
  std::erase_if(named.gpus, [&](const DeviceChoice::Gpu& wanted) { return wanted.api != api; });
  if (!choice.automatic && named.gpus.empty()) return;
  std::vector<place::Card> cards;
  std::string absence = "no device";
  try {
    cards = choice.automatic ? place::cards_of(api) : place::allowed_cards(named);
  } catch (const gpu::Absent& error) {
    absence = error.what();
  } catch (const Error& error) {
    return report({Finding::Result::failed, name, impersonal(error.what())});
  }
  if (cards.empty()) report({Finding::Result::absent, name, impersonal(absence)});
  for (const place::Card& card : cards) {
    attempt(report, name, fmt::format("{}, {}: ", card.properties().name, format_bytes(card.properties().memory)),
            [&] { return check_model(card.device); });
  }
}

}  // namespace

// Stored kernels would hide a broken compiler, so this one is always new.
std::string check_compiler() {
  const SharedLibrary library("hone doctor", Compiler(usable_tiers()[0]).compile(R"(
      extern "C" [[gnu::visibility("default")]] int square(int x) { return x * x; })"));
  if (library.function<int(int)>("square")(12) != 144) fail("its code gives wrong results; install Hone again");
  const std::string version = CompilerTool("clang").run({"--version"}).output;
  return version.substr(0, version.find(" ("));  // where it was built from follows
}

void check_up(const DeviceChoice& choice, const OnFinding& report) {
  const bool cpu = choice.automatic || choice.names_cpu;
  if (cpu) attempt(report, "compiler", "", check_compiler);
  attempt(report, "cache", "", check_cache);
  if (cpu) attempt(report, "cpu", usable_tiers()[0].name + ": ", [] { return check_model(nullptr); });
  for (const gpu::Api api : {gpu::Api::cuda, gpu::Api::vulkan, gpu::Api::metal}) check_gpus(report, choice, api);
}

}  // namespace hone::doctor
