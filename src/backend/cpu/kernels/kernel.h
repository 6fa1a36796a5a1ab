#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/cpu/source/abi.h"
#include "base/shared_library.h"
#include "device/cpu/launch.h"
#include "tune/tunable.h"

namespace hone::cpu {

class Workbench;

// A kernel compiled with some settings.
struct Variant {
  Settings settings;
  std::shared_ptr<const SharedLibrary> library;
  abi::Entry* entry = nullptr;
};

// A workload's typical problem, on made-up data that is as cold as it would be in a model.
struct Trial {
  std::function<void(const Variant&)> run;
  Cost cost;
  double scale = 1;  // the real problem's cost over the trial's, which is kept short
};

// One kernel source at one set of shapes, on one tier.
class Kernel : public Tunable {
 public:
  // The generated text: an include, constants, and the entry `hone_kernel`.
  [[nodiscard]] virtual std::string instantiate(const Settings& settings) const = 0;
  // Whether a variant computes what the operator's reference does, on a small, awkward problem.
  [[nodiscard]] virtual bool check(const Variant& variant) const = 0;
  [[nodiscard]] virtual Trial trial(Workload /*workload*/, Workbench& /*bench*/) const { return {}; }
  // Its node's part of a KV page, or of the recurrent state.
  [[nodiscard]] virtual size_t state_bytes() const { return 0; }
};

// The text of an instance whose entry is `run` of `type`, from the source `file`.
std::string instance_text(std::string_view file, std::string_view constants, std::string_view type,
                          std::string_view arguments);

}  // namespace hone::cpu
