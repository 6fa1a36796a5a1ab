#pragma once

#include <string>
#include <vector>

#include "backend/gpu/kernels/code.h"
#include "tune/tunable.h"

namespace hone::gpu {

constexpr int kFewTokens = 16;     // more go to the matrix unit
constexpr int kTokenRun = 4;       // a GEMV may read rows up to the next multiple of this
constexpr int kBatchTokens = 128;  // more fill the device without splitting K

constexpr Workload workload_of(int tokens) {
  using enum Workload;
  return tokens == 1 ? one : tokens <= kFewTokens ? few : tokens <= kBatchTokens ? batch : chunk;
}

// What multiplies.
enum class Unit : uint8_t { int8_matrices, half_matrices, int8_dots, floats };
constexpr int kUnits = 4;

// What a launch does as it is made, apart from the rows that pass between kernels. Its Cost is the least that it could.
struct Traffic {
  double weight_bytes = 0;
  double state_bytes = 0;
  double macs = 0;
  Unit unit = Unit::floats;
  // Of those, if the expert cache had every expert.
  double cached_weight_bytes = 0;
  double cached_macs = 0;
};

// How a step's tokens lie.
struct StepSize {
  int tokens = 1;
  int sequences = 1;  // of equal length
  int depth = 0;
};

// What a kernel is made for.
struct Target {
  const Properties* device = nullptr;
  Workload workload{};
  Count rows = Count::tokens;  // or outputs, or drafts
  bool exact = false;          // nothing may be rounded to 16 bits

  [[nodiscard]] Extent each(int rows_each) const { return {Operand::count(rows), rows_each}; }
};

// One launch of a plan. Those with the same name differ only in their operands.
class Kernel : public Tunable {
 public:
  explicit Kernel(const Target& target) : target_(target) {}

  [[nodiscard]] std::string name() const final;
  [[nodiscard]] std::vector<Workload> workloads() const final { return {target_.workload}; }

  [[nodiscard]] virtual Code code(const Settings& settings) const = 0;
  [[nodiscard]] virtual Cost cost(int tokens, int depth) const = 0;
  [[nodiscard]] virtual Traffic traffic(const Settings& /*settings*/, const StepSize& step) const {
    return {.macs = cost(step.tokens, step.depth).float_macs};
  }
  // Takes on an independent kernel's work, if it can do it in the same launch.
  virtual bool absorb(const Kernel& /*other*/) { return false; }

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] Code default_code() const { return code(defaults(target_.workload)); }

 protected:
  [[nodiscard]] std::string description() const override = 0;
  [[nodiscard]] virtual bool allows(const Settings& /*settings*/) const { return true; }

  [[nodiscard]] const Properties& device() const { return *target_.device; }
  [[nodiscard]] bool for_many() const { return target_.workload >= Workload::batch; }
  // For a kernel whose launch may be too long for one submission, as no launch for one token is.
  [[nodiscard]] Code ranged_code(std::string file, int threads) const;

 private:
  [[nodiscard]] bool fits(const Settings& settings) const final;

  Target target_;
};

// A kernel of several like parts.
template <class Spec>
class KernelOf : public Kernel {
 public:
  KernelOf(const Target& target, Spec spec) : Kernel(target), parts_{std::move(spec)} {}

  bool absorb(const Kernel& other) override {
    const auto* like = dynamic_cast<const KernelOf*>(&other);
    if (like == nullptr || typeid(other) != typeid(*this) || parts_.size() + like->parts_.size() > most_parts())
      return false;
    if (other.target().rows != target().rows || !joins(like->parts_[0])) return false;
    const size_t before = parts_.size();
    parts_.insert(parts_.end(), like->parts_.begin(), like->parts_.end());
    if (default_code().arguments.size() > kMostArguments) parts_.resize(before);
    return parts_.size() > before;
  }

 protected:
  [[nodiscard]] virtual size_t most_parts() const { return 6; }
  [[nodiscard]] virtual bool joins(const Spec& /*spec*/) const { return true; }

  std::vector<Spec> parts_;
};

[[noreturn]] void unsupported(std::string_view what);

// Windows and amdgpu reset a GPU whose submission runs for 2 s, and macOS ends one that holds up the screen.
// The load of some work is the fraction of one submission that it takes. A load of 1 lasts a few tenths of a second
// at worst. It is 0 on a device without a watchdog.
double load_of(const Cost& cost, const Properties& device);

}  // namespace hone::gpu
