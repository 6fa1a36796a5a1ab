#include "doctor/report.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <span>

#include "base/files.h"
#include "base/memory.h"
#include "base/system.h"
#include "base/topology.h"
#include "device/cpu/tier.h"
#include "doctor/redact.h"

namespace hone::doctor {
namespace {

constexpr const char* kNotReached = "not reached";

bool is_failure(const Outcome& row) { return row.result == Result::failed && row.subject.without.empty(); }

void add_rows(std::vector<Outcome>& rows, const TestedDevice& device, Step step, const std::vector<Outcome>& outcomes) {
  const std::vector<std::string> parts = parts_of(step, device);
  if (!device.problem.empty()) {
    if (!parts.empty()) rows.push_back({Result::skipped, device.problem, Json::object(), {device.label, step}});
    return;
  }
  for (const std::string& part : parts) {
    const Subject subject{device.label, step, part};
    const auto found = std::ranges::find(outcomes, subject, &Outcome::subject);
    rows.push_back(found != outcomes.end() ? *found
                                           : Outcome{Result::unfinished, kNotReached, Json::object(), subject});
    std::ranges::copy_if(outcomes, std::back_inserter(rows), [&](const Outcome& retry) {
      return !retry.subject.without.empty() &&
             retry.subject == Subject{device.label, step, part, retry.subject.without};
    });
  }
}

// Such as "failures/cuda-0.operators.MatmulQ4_K".
std::string evidence_folder(const Subject& subject) {
  std::string name = fmt::format("{}.{}", subject.device, word(subject.step));
  if (!subject.part.empty()) name += "." + subject.part.substr(0, 40);
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '_'; }, '-');
  return "failures/" + name;
}

// Of the cases that have passed or were not reached, which get no line of their own.
std::string tally_operators(std::span<const Outcome> rows, const std::string& device) {
  std::map<Result, int> counts;
  int cases = 0;
  double worst = 0;
  for (const Outcome& row : rows) {
    if (row.subject != Subject{device, Step::operators, row.subject.part}) continue;
    ++cases;
    ++counts[row.result];
    const double tolerance = row.result == Result::ok ? row.figures.value("tolerance", 0.0) : 0;
    if (tolerance > 0) worst = std::max(worst, row.figures.value("error", 0.0) / tolerance);
  }
  const int passed = counts[Result::ok];
  Outcome tally{counts[Result::failed] > 0       ? Result::failed
                : counts[Result::unfinished] > 0 ? Result::unfinished
                : passed > 0                     ? Result::ok
                                                 : Result::skipped,
                fmt::format("{} of {} cases passed", passed, cases),
                Json::object(),
                {device, Step::operators}};
  if (passed > 0) tally.detail += fmt::format(", within {:.0f}% of their tolerance", std::ceil(100 * worst));
  if (counts[Result::failed] > 0) tally.detail += fmt::format("; {} failed", counts[Result::failed]);
  return describe(tally);
}

std::string kernel_table(const Outcome& row) {
  std::string text = fmt::format("\n{}: {}: {}\n{:>10} {:>10} {:>8} {:>5}  {:10} kernel\n", row.subject.device,
                                 word(row.subject.step), row.detail, "default us",
                                 row.subject.step == Step::tuning ? "tuned us" : "", "of limit", "calls", "tokens");
  const auto number = [](const Json& kernel, const char* key, double scale, const char* unit) {
    const Json value = kernel.value(key, Json());
    return value.is_number() ? fmt::format("{:.1f}{}", scale * value.get<double>(), unit) : "";
  };
  for (const Json& kernel : row.figures["kernels"]) {
    text += fmt::format("{:>10} {:>10} {:>8} {:5}  {:10} {}\n", number(kernel, "default_us", 1, ""),
                        number(kernel, "tuned_us", 1, ""), number(kernel, "share_of_limit", 100, "%"),
                        kernel.value("calls", 0), kernel.value("workload", ""), kernel.value("name", ""));
  }
  return text;
}

}  // namespace

Json describe_machine() {
  const Topology& cpu = topology();
  const SystemMemory memory = system_memory();
  std::vector<std::string> tiers;
  for (const Tier& tier : usable_tiers()) tiers.push_back(tier.name);
  return {{"version", HONE_VERSION},
          {"system", redact(system_name())},
          {"cpu", cpu.cpu},
          {"cores", cpu.cores},
          {"mixed_cores", cpu.mixed_cores},
          {"l2_bytes", cpu.l2_bytes},
          {"l3_bytes", cpu.l3_bytes},
          {"tiers", tiers},
          {"memory_bytes", memory.total},
          {"available_bytes", memory.available},
          {"on_battery", on_battery()}};
}

std::string heading(const Json& machine) {
  return fmt::format("Hone {} on {}{}\n{}, {} usable cores{}: {}\n{} of memory free, of {}\n", HONE_VERSION,
                     machine.value("system", ""), machine["on_battery"] ? ", on its battery" : "",
                     machine.value("cpu", ""), machine.value("cores", 0),
                     machine["mixed_cores"] ? " of mixed speeds" : "",
                     fmt::join(machine["tiers"].get<std::vector<std::string>>(), ", "),
                     format_bytes(machine["available_bytes"]), format_bytes(machine["memory_bytes"]));
}

std::string describe(const Outcome& outcome) {
  const auto& [device, step, part, without] = outcome.subject;
  const std::string about = without.empty() ? part : without == kNoFeature ? "tried again" : "tried without " + without;
  return fmt::format("{:10} {:8} {:9} {}{}{}", word(outcome.result), device, word(step), about,
                     about.empty() ? "" : ": ", outcome.detail.substr(0, outcome.detail.find('\n')));
}

Report::Report(const Roster& roster, const Journal& journal, bool finished)
    : gpus_(roster.descriptions), rows_(roster.listings), folder_(journal.folder()), finished_(finished) {
  const std::vector<Outcome> outcomes = journal.outcomes();
  std::vector<TestedDevice> devices = roster.devices;
  for (const Outcome& outcome : outcomes) {  // of a card that its driver has since failed to list
    const std::string& label = outcome.subject.device;
    if (std::ranges::count(devices, label, &TestedDevice::label) == 0) devices.push_back({label});
  }
  for (const TestedDevice& device : devices) {
    for (auto step = static_cast<int>(Step::limits); step <= static_cast<int>(Step::threads); ++step) {
      add_rows(rows_, device, static_cast<Step>(step), outcomes);
    }
  }
}

bool Report::failed() const { return std::ranges::any_of(rows_, is_failure); }

Json Report::json() const {
  Json report = machine_;
  report.update({{"ok", !failed()}, {"finished", finished_}, {"gpus", gpus_}, {"rows", Json::array()}});
  for (const Outcome& row : rows_) {
    Json& entry = report["rows"].emplace_back(row.subject);
    entry.update({{"result", row.result}, {"detail", row.detail}, {"seconds", row.seconds}, {"figures", row.figures}});
  }
  return report;
}

std::string Report::verdict() const {
  const auto failures = std::ranges::count_if(rows_, is_failure);
  std::string text = failures == 0 ? "Nothing has failed." : fmt::format("Failures: {}.", failures);
  text += finished_ ? " The test is complete.\n" : " The test is not complete; the same command goes on with it.\n";
  for (const Outcome& row : rows_) {
    const auto& [device, step, part, without] = row.subject;
    if (without.empty() || row.result != Result::ok) continue;
    text += fmt::format("On {}, {}{}{} passed {}.\n", device, word(step), part.empty() ? "" : " ", part,
                        without == kNoFeature ? "when tried again" : "without " + without);
  }
  return text;
}

std::string Report::summary(bool kernels) const {
  std::string text = heading(machine_);
  for (const Json& gpu : gpus_) {
    text += fmt::format("{} is {}, with {} free of {}{}{}\n", gpu.value("device", ""), gpu.value("name", ""),
                        format_bytes(gpu["available_bytes"]), format_bytes(gpu["memory_bytes"]),
                        gpu["unified"] ? ", shared with the CPU" : "", gpu["software"] ? ", in software" : "");
  }
  text += "\n" + verdict() + "\n";

  const Subject* previous = nullptr;
  for (const Outcome& row : rows_) {
    const Subject& subject = row.subject;
    const bool new_device = previous != nullptr && subject.step == Step::limits && previous->device != subject.device;
    if (new_device || (previous != nullptr && previous->step == Step::devices && subject.step != Step::devices))
      text += "\n";
    const bool is_case = subject.step == Step::operators && !subject.part.empty() && subject.without.empty();
    if (is_case && previous->step != Step::operators) text += tally_operators(rows_, subject.device) + "\n";
    if (!is_case || (row.result != Result::ok && row.detail != kNotReached)) text += describe(row) + "\n";
    previous = &subject;
  }
  for (const Outcome& row : rows_) {
    if (kernels && row.figures.contains("kernels")) text += kernel_table(row);
  }
  return text;
}

std::map<std::string, std::string> Report::files() const {
  std::map<std::string, std::string> files{{"summary.txt", summary(true)}, {"report.json", to_text(json(), 1)}};
  for (const Outcome& row : rows_) {
    if (!is_failure(row)) continue;
    const std::string folder = evidence_folder(row.subject);
    files[folder + "/output.log"] = row.output + row.detail + "\n";
    if (!row.compiler_log.empty()) files[folder + "/compiler.log"] = row.compiler_log;
    if (row.source_file.empty() || !std::filesystem::exists(folder_ / row.source_file)) continue;
    const std::string source = read_file(folder_ / row.source_file);
    files[folder + (source.starts_with("\x03\x02\x23\x07") ? "/kernel.spv" : "/kernel.txt")] = source;
  }
  return files;
}

}  // namespace hone::doctor
