#pragma once

#include <optional>

#include "backend/cpu/kernels/kernel.h"
#include "backend/cpu/kernels/packing.h"
#include "device/cpu/tier.h"
#include "format/types.h"
#include "plan/group.h"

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
  Packing packing;
};

// The element-wise work that follows a matmul.
struct Epilogue {
  plan::Stage stage;
  bool gated = false;  // its x1 is the second matrix's result

  static Epilogue residual();
  // Every kernel has these, so that most models share their binaries: a residual, SwiGLU, and a shared expert's.
  static std::vector<Epilogue> common();

  [[nodiscard]] std::string text() const;
  bool operator==(const Epilogue& other) const { return text() == other.text(); }
};

// How activations must be rounded for these weights; nothing if they stay floats.
std::optional<abi::InputFormat> input_format(const MatmulSpec& spec);
size_t input_row_bytes(const abi::InputFormat& format, int width);
std::string source_text(const abi::InputFormat& format);

class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(Tier tier, const MatmulSpec& spec, std::vector<Epilogue> epilogues = Epilogue::common())
      : tier_(std::move(tier)),
        spec_(spec),
        epilogues_(std::move(epilogues)),
        grid_(grid_table(type_info(spec.type).scheme.grid)) {}

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string instantiate(const Settings& settings) const override;
  [[nodiscard]] bool check(const Variant& variant) const override;
  [[nodiscard]] std::vector<Workload> workloads() const override;
  [[nodiscard]] Trial trial(Workload workload, Workbench& bench) const override;

  [[nodiscard]] abi::MatmulShape shape(const Settings& settings) const;
  [[nodiscard]] int stripes(const Settings& settings) const;
  // Of one expert's matrix.
  [[nodiscard]] size_t packed_bytes(const Settings& settings) const;

  // For MatmulArguments::epilogue.
  [[nodiscard]] int index_of(const Epilogue& epilogue) const;
  // The groups of a dense matmul: blocks of tokens, whose activations stay in the cache while all the weights pass.
  // A batched one has those for each of its heads.
  void block_tokens(const Variant& variant, int tokens, int heads, int threads,
                    std::vector<abi::MatmulGroup>& groups) const;
  // Completes `call`, whose data and groups are set, and cuts it into tasks.
  Work work(const Variant& variant, abi::MatmulArguments& call, int threads) const;

 private:
  [[nodiscard]] std::vector<Choices> choices(Workload workload) const override;
  [[nodiscard]] bool fits(const Settings& settings) const override;
  [[nodiscard]] std::vector<int> staging_choices(Workload workload) const;
  [[nodiscard]] bool has_arm_tile() const;

  Tier tier_;
  MatmulSpec spec_;
  std::vector<Epilogue> epilogues_;
  std::vector<uint16_t> grid_;
};

}  // namespace hone::cpu
