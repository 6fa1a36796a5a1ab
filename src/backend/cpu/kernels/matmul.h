#pragma once

#include <optional>

#include "backend/cpu/kernels/kernel.h"
#include "device/cpu/tier.h"
#include "format/types.h"

namespace hone::cpu {

struct MatmulSpec {
  enum class Routing : uint8_t {
    dense,
    gather,   // each expert reads its tokens' rows, and writes rows of its own
    scatter,  // each expert reads rows of its own, and adds to its tokens'
  };
  Type type = Type::f32;
  int rows = 0;
  int columns = 0;
  bool gated = false;  // a second matrix of the same shape and type gates the first
  Routing routing = Routing::dense;
  int experts = 1;
  int used = 1;
};

// How activations must be quantised for weights of this type; nothing for the float types.
std::optional<abi::InputFormat> input_format(Type type);
size_t input_row_bytes(const abi::InputFormat& format, int width);
std::string source_text(const abi::InputFormat& format);

class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(Tier tier, const MatmulSpec& spec) : tier_(std::move(tier)), spec_(spec) {}

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string instantiate(const Settings& settings) const override;
  [[nodiscard]] bool check(const Variant& variant) const override;
  [[nodiscard]] std::vector<Workload> workloads() const override;
  [[nodiscard]] std::vector<Settings> candidates(Workload workload) const override;
  [[nodiscard]] Settings defaults(Workload workload) const override;
  [[nodiscard]] Trial trial(Workload workload, Workbench& bench) const override;

  [[nodiscard]] abi::MatmulShape shape(const Settings& settings) const;
  [[nodiscard]] int stripes(const Settings& settings) const;
  // Of one expert's matrix.
  [[nodiscard]] size_t packed_bytes(const Settings& settings) const;

  // Completes `call`, whose data and groups are set, and cuts it into tasks.
  Work work(const Variant& variant, abi::MatmulArguments& call, int threads) const;

 private:
  [[nodiscard]] bool has_arm_tile() const;

  Tier tier_;
  MatmulSpec spec_;
};

}  // namespace hone::cpu
