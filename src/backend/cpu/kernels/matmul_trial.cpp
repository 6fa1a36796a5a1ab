// The problems on which matmuls are checked and timed.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/packing.h"
#include "backend/cpu/kernels/workbench.h"
#include "backend/random_graph.h"

namespace hone::cpu {
namespace {

// A block of random bytes whose weights are of a sensible size. Some are nearly all ones or zeros, which gives
// the extreme codes that would overflow a careless sum.
std::string trial_block(const TypeInfo& type, std::mt19937& random) {
  const auto sensible = [](std::span<const float> weights) {
    const auto within = [&](float limit) {
      return std::ranges::all_of(weights, [=](float w) { return std::abs(w) < limit; });
    };
    return within(16) && !within(0.25F);
  };
  const unsigned kind = type.quantised() ? random() % 4 : 2;
  return random_block(type.type, random, sensible, kind < 2 ? std::optional(static_cast<char>(-kind)) : std::nullopt);
}

// Two experts' matrices, both as floats and packed.
struct TestWeights {
  std::vector<float> floats;
  Table packed;

  TestWeights(const abi::MatmulShape& shape, Type type, int rows, std::mt19937& random)
      : floats(size_t{2} * rows * shape.columns),
        packed(2 * ceil_div(rows, shape.stripe_rows()), shape.stored_stripe_bytes()) {
    const TypeInfo& info = type_info(type);
    std::array<std::string, 32> blocks;
    for (std::string& block : blocks) block = trial_block(info, random);
    const std::string tiled = tile_blocks(blocks, info.bytes(floats.size()), random);
    const auto stored = std::as_bytes(std::span(tiled));
    dequantize(type, stored.data(), floats);

    for (int expert = 0, stripe = 0; expert < 2; ++expert) {
      for (int row = 0; row < rows; row += shape.stripe_rows()) {
        pack_stripe(shape, type, &stored[(expert * rows + row) * info.bytes(shape.columns)],
                    std::min(shape.stripe_rows(), rows - row), packed.rows().at<char>(stripe++));
      }
    }
  }

  [[nodiscard]] std::span<const float> expert(int index) const {
    return std::span(floats).subspan(index * floats.size() / 2, floats.size() / 2);
  }
};

// Activations that eight bits hold exactly, so that any error is the kernel's. The first two rows are extreme.
Table exact_inputs(int rows, int width, std::mt19937& random) {
  Table inputs = Table::floats(rows, width);
  for (int row = 0; row < rows; ++row) {
    for (int i = 0; i < width; ++i) {
      const int level = row == 0 || i % 32 == 5 ? 127 : row == 1 ? -127 : static_cast<int>(random() % 255) - 127;
      inputs[row][i] = std::ldexp(static_cast<float>(level), -12 - i / 256 % 3);
    }
  }
  return inputs;
}

// `floats` in the form that the variant reads.
Table prepare(const Variant& variant, const MatmulSpec& spec, Table floats, int rows) {
  const auto format = input_format(spec);
  if (!format) return floats;
  Table quantised(rows, input_row_bytes(*format, spec.columns));
  auto* quantize = variant.library->function<void(const float*, void*)>("hone_quantize");
  for (int row = 0; row < rows; ++row) quantize(floats[row].data(), quantised.rows().at(row));
  return quantised;
}

}  // namespace

bool MatmulKernel::check(const Variant& variant) const {
  const abi::MatmulShape s = shape(variant.settings);
  const int rows = s.stripe_rows() + 3;
  const int tile = variant.settings[Knob::tile];

  // A group for each size of tile, and one of several tiles.
  std::vector<abi::MatmulGroup> groups;
  int entries = 0;
  for (int count = 1; count <= tile + 1; entries += count++) groups.push_back({count % 2, entries, count});
  if (s.signed_codes) {
    groups.push_back({1, entries, abi::kStagingTiles * tile + 1});
    entries += groups.back().count;
  }
  std::vector<int> reversed(entries);
  std::iota(reversed.rbegin(), reversed.rend(), 0);

  std::mt19937 random;
  std::mt19937 same = random;
  const Table x = exact_inputs(entries, s.columns, random);
  const Table input = prepare(variant, spec_, exact_inputs(entries, s.columns, same), entries);
  const TestWeights weights(s, spec_.type, rows, random);
  const TestWeights gates(s, spec_.type, rows, random);
  const Table extras = Table::normal(entries + 5, rows, random);  // biases and operands
  const std::vector<float> scales = normal_floats(entries, random);
  const Table output = Table::floats(entries, rows);

  abi::MatmulArguments call{.weights = weights.packed.rows().data,
                            .grid = grid_.data(),
                            .stripes = 2,
                            .strip = 1,
                            .groups = groups.data(),
                            .group_count = static_cast<int>(groups.size()),
                            .input = input.rows(),
                            .output = output.rows(),
                            .input_rows = reversed.data(),
                            .bias_rows = reversed.data(),
                            .bias = extras.rows(3),
                            .gate_bias = extras.rows(4),
                            .scales = scales.data(),
                            .operands = {extras.rows(0), extras.rows(1), extras.rows(2)}};

  const Table results = Table::floats(2 * entries, rows);  // [entry][weights, gate]
  for (const abi::MatmulGroup& group : groups) {
    for (int entry = group.first; entry < group.first + group.count; ++entry) {
      for (int side = 0; side < 2; ++side) {
        const In bias = extras[reversed[entry] + 3 + side];
        op::Matmul{.bias = {bias.begin(), bias.end()}}.multiply((side == 0 ? weights : gates).expert(group.matrix), 0,
                                                                x[reversed[entry]], results[2 * entry + side]);
      }
      for (float& y : results[2 * entry]) y *= scales[entry];
    }
  }

  return std::ranges::all_of(epilogues_, [&](const Epilogue& epilogue) {
    call.epilogue = index_of(epilogue);
    call.gate = epilogue.gated ? gates.packed.rows().data : nullptr;
    variant.entry(&call, 0, call.stripes * call.group_count);
    RelativeError error;
    for (int entry = 0; entry < entries; ++entry) {
      std::vector<In> operands;
      for (int i = 0; const plan::Operand& operand : epilogue.stage.operands)
        operands.emplace_back(extras[entry + i++].first(operand.width == 1 ? 1 : rows));
      if (epilogue.gated) operands[0] = results[2 * entry + 1];
      error.add(output[entry], epilogue.stage.reference(results[2 * entry], operands));
    }
    return error.value() < 2e-5;
  });
}

Trial MatmulKernel::trial(Workload workload, Workbench& bench) const {
  const int tokens = workload == Workload::one ? 1 : workload == Workload::few ? 8 : 512;
  const double chance = 1 - std::pow(1 - 1.0 * spec_.used / spec_.experts, tokens);  // that an expert is used
  const double active = spec_.experts * chance;
  const double each = tokens * spec_.used / active;  // tokens for each

  // Fewer experts, or fewer rows, keep the trial to a few milliseconds.
  const int matrices = spec_.gated ? 2 : 1;
  const double budget = (type_info(spec_.type).quantised() ? 5e8 : 1e8) * bench.pool().threads();
  const double weights = std::min(4e7, budget / each) / matrices;
  MatmulSpec small = spec_;
  small.rows = std::min(spec_.rows, round_up(static_cast<int>(weights / spec_.columns) + 1, 4 * abi::kWidestStripe));
  const auto group_count = static_cast<int>(std::clamp(weights / small.rows / small.columns, 1.0, active + 0.5));

  struct Problem {
    MatmulKernel kernel;
    std::vector<abi::MatmulGroup> groups;
    std::vector<int> tokens;  // [entry]
    std::optional<Table> input;
    std::optional<Table> output;
  };
  auto problem = std::make_shared<Problem>(MatmulKernel(tier_, small));
  std::mt19937 random;
  for (int g = 0; g < group_count; ++g) {
    const auto first = static_cast<int>(problem->tokens.size());
    for (int t = 0; t < tokens; ++t) {
      if (std::bernoulli_distribution(std::min(1.0, each / tokens))(random)) problem->tokens.push_back(t);
    }
    if (std::ssize(problem->tokens) == first) problem->tokens.push_back(0);
    problem->groups.push_back({g, first, static_cast<int>(problem->tokens.size()) - first});
  }
  const int entries = static_cast<int>(problem->tokens.size());
  const int rows = std::max(entries, tokens);
  problem->output = Table::floats(rows, small.rows);

  const auto run = [problem, small, rows, &bench](const Variant& variant) {
    if (!problem->input) {
      std::mt19937 random;
      problem->input = prepare(variant, small, Table::normal(rows, small.columns, random), rows);
    }
    const size_t bytes = problem->kernel.packed_bytes(variant.settings) * problem->groups.size();
    std::vector<abi::MatmulGroup> groups = problem->groups;
    if (small.routing == MatmulSpec::Routing::dense)
      problem->kernel.block_tokens(variant, rows, 1, bench.pool().threads(), groups);
    abi::MatmulArguments call{.weights = bench.cold(bytes),
                              .gate = small.gated ? bench.cold(bytes) : nullptr,
                              .groups = groups.data(),
                              .group_count = static_cast<int>(groups.size()),
                              .input = problem->input->rows(),
                              .output = problem->output->rows()};
    if (small.gated) call.epilogue = 1;  // as in Epilogue::common
    if (small.routing == MatmulSpec::Routing::gather) call.input_rows = problem->tokens.data();
    if (small.routing == MatmulSpec::Routing::scatter) {
      call.output_rows = problem->tokens.data();
      call.residual = call.operands[0] = call.output;
      call.epilogue = 0;
    }
    launch(bench.pool(), problem->kernel.work(variant, call, bench.pool().threads()));
  };

  const size_t size = size_t{1} * matrices * small.rows * small.columns;
  Cost cost{.bytes = static_cast<double>(type_info(small.type).bytes(size) * group_count)};
  (type_info(small.type).quantised() ? cost.integer_macs : cost.float_macs) = static_cast<double>(size * entries);
  return {run, cost, active / group_count * spec_.rows / small.rows};
}

}  // namespace hone::cpu
