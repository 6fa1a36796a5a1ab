#pragma once

#include <functional>
#include <string>

#include "doctor/steps/backend.h"

// What a worker does. Each function prepares a step, by loading its model for instance, and returns what runs one of
// its parts. Either may throw.
namespace hone::doctor {

using PartRunner = std::function<Outcome(const std::string& part)>;

// The backend and the deadline outlive the step.
struct Context {
  const Job& job;
  Backend& backend;
  const Deadline& deadline;
};

// Of an API or the CPU. Its figures have "devices", and a "fingerprint" that changes with them and their drivers.
Outcome list_devices(const std::string& api);

Outcome measure_agreement(const Context& context);
PartRunner prepare_speed(const Context& context);
PartRunner prepare_kernels(const Context& context);
Outcome measure_tuning(const Context& context);
Outcome measure_threads(const Context& context, int threads);

}  // namespace hone::doctor
