#pragma once

#include <string>
#include <vector>

#include "backend/gpu/kernels/code.h"
#include "tune/tunable.h"

namespace hone::gpu {

// More tokens than this go to the matrix unit.
constexpr int kFewTokens = 16;

constexpr Workload workload_of(int tokens) {
  return tokens == 1 ? Workload::one : tokens <= kFewTokens ? Workload::few : Workload::chunk;
}

// What a kernel is made for.
struct Target {
  const Properties* device = nullptr;
  Workload workload{};
  Count rows = Count::tokens;  // or outputs, or drafts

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
  // Takes on an independent kernel's work, if it can do it in the same launch.
  virtual bool absorb(const Kernel& /*other*/) { return false; }

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] Code default_code() const { return code(defaults(target_.workload)); }

 protected:
  [[nodiscard]] std::string description() const override = 0;
  [[nodiscard]] virtual bool allows(const Settings& /*settings*/) const { return true; }

  [[nodiscard]] const Properties& device() const { return *target_.device; }
  [[nodiscard]] bool for_chunk() const { return target_.workload == Workload::chunk; }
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
