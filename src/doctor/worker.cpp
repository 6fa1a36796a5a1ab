#include "doctor/worker.h"

#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/worker.h"
#include "doctor/operators/run.h"
#include "doctor/steps/steps.h"

namespace hone::doctor {
namespace {

// A source may be binary, and many failures share one, so it goes in a file of its own. Returns that file's name.
std::string store_source(const Job& job, const std::string& source) {
  if (source.empty()) return "";
  std::string name = digest(source).hex();
  replace_file(std::filesystem::path(job.folder) / name, source);
  return name;
}

Outcome measure_device_limits(const Backend& backend) {
  const Limits limits = backend.limits();
  const auto giga = [](double rate) { return fmt::format("{:.{}f}", rate / 1e9, rate < 1e10 ? 2 : 0); };
  return {Result::ok,
          fmt::format("{} GB/s read, {} GMAC/s in int8, {} GMAC/s in float", giga(limits.bytes),
                      giga(limits.integer_macs), giga(limits.float_macs)),
          {{"read_gb_per_s", limits.bytes / 1e9},
           {"int8_gmac_per_s", limits.integer_macs / 1e9},
           {"float_gmac_per_s", limits.float_macs / 1e9}}};
}

Outcome check_operators(const Context& context, const std::string& name) try {
  const auto test = std::ranges::find(operator_cases(), name, &OperatorCase::name);
  if (test == operator_cases().end()) fail("there is no operator case {}", name);
  const Deviation deviation = run_case(*test, context.backend.gpu());
  return {.result = deviation.passed() ? Result::ok : Result::failed,
          .detail = fmt::format("off by {:.2g}, where {:.2g} is allowed, at {}", deviation.error, deviation.tolerance,
                                deviation.where),
          .figures = {{"error", deviation.error}, {"tolerance", deviation.tolerance}},
          .source_file = store_source(context.job, deviation.source)};
} catch (const MissingCompiler&) {  // the device's own was found when it was listed
  return {Result::skipped, "the CPU computes a part of it, and this copy of Hone has no Clang"};
}

PartRunner prepare(const Context& context) {
  using Part = const std::string&;
  switch (context.job.step) {
    case Step::devices:
      return [device = context.job.device](Part) { return list_devices(device); };
    case Step::limits:
      return [context](Part) { return measure_device_limits(context.backend); };
    case Step::operators:
      return [context](Part name) { return check_operators(context, name); };
    case Step::agreement:
      return [context](Part) { return measure_agreement(context); };
    case Step::speed:
      return prepare_speed(context);
    case Step::kernels:
      return prepare_kernels(context);
    case Step::tuning:
      return [context](Part) { return measure_tuning(context); };
    case Step::threads:
      return [context](Part threads) { return measure_threads(context, std::stoi(threads)); };
  }
  return {};
}

Outcome attempt_part(const Job& job, const std::function<Outcome()>& run) try {
  return run();
} catch (const Skipped& skipped) {
  return {Result::skipped, skipped.what()};
} catch (const KernelError& fault) {
  return {.result = Result::failed,
          .detail = fault.what(),
          .source_file = store_source(job, fault.source),
          .compiler_log = fault.log};
} catch (const std::exception& error) {
  return {Result::failed, error.what()};
}

Job parse_job(const std::string& text) try { return Json::parse(text); } catch (const Json::exception&) {
  fail("--worker is only for `hone doctor --full` to run");
}

}  // namespace

void work(const std::string& job_text) {
  const Job job = parse_job(job_text);
  const Deadline deadline(job.seconds);
  tie_to_parent(job.parent);
  // Stored kernels would hide a broken compiler, and the user's tuning is not ours to change.
  set_variable("HONE_HOME", job.folder);
  AppendFile outcomes(job.outcomes);

  std::optional<Backend> backend;
  PartRunner run;
  for (const std::string& part : job.parts) {
    // The parts of the other steps share a model, which was the larger expense.
    const bool apart = job.step == Step::operators || job.step == Step::threads;
    if (&part != job.parts.data() && apart && deadline.passed()) return;
    if (&part != job.parts.data()) outcomes.append("\n");
    const Outcome outcome = attempt_part(job, [&] {
      if (!backend) job.step == Step::devices ? backend.emplace() : backend.emplace(job);
      if (!run) run = prepare({job, *backend, deadline});
      return run(part);
    });
    outcomes.append(to_text(outcome));
    if (outcome.result == Result::failed) return;
  }
}

}  // namespace hone::doctor
