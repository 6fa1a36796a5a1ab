#include "backend/cpu/testbed.h"
#include "tune/race.h"

namespace hone::cpu {
namespace {

class RooflineKernel final : public Kernel {
 public:
  [[nodiscard]] std::string name() const override { return "roofline"; }
  [[nodiscard]] std::string instantiate(const Settings& /*settings*/) const override {
    return instance_text("roofline.h", "", "Roofline", "RooflineArguments");
  }
  [[nodiscard]] bool check(const Variant& /*variant*/) const override { return true; }  // it has no result
};

}  // namespace

Limits measure_limits(KernelCache& cache, Workbench& bench) {
  const RooflineKernel kernel;
  const Variant variant = cache.load({{{&kernel, {}}}}, bench.pool())[0];
  const int pieces = 16 * bench.pool().threads();

  using Loop = abi::RooflineArguments::Loop;
  const auto best_rate = [&](Loop loop, size_t size) {
    double best = 0;
    for (int attempt = 0; attempt < 12; ++attempt) {
      const abi::RooflineArguments call{loop, loop == Loop::read ? bench.cold(size * pieces) : nullptr,
                                        static_cast<abi::Size>(size)};
      const double seconds = seconds_of([&] { launch(bench.pool(), {variant.entry, &call, pieces}); });
      best = std::max(best, static_cast<double>(size * pieces) / seconds);
    }
    return best;
  };
  return {best_rate(Loop::read, Workbench::cold_bytes() / 4 / pieces / kKiB * kKiB),
          best_rate(Loop::integer, 48'000'000), best_rate(Loop::floating, 12'000'000)};
}

}  // namespace hone::cpu
