#include <nlohmann/json.hpp>

#include "base/memory.h"
#include "cli/model_arguments.h"
#include "cli/verb.h"
#include "engine/quantized.h"
#include "place/load.h"
#include "plan/cost.h"
#include "tune/race.h"
#include "tune/stopwatch.h"

namespace hone {
namespace {

struct DeviceLimits {
  std::string name = "this machine";
  Limits limits;
};

// The GPU that holds the most, or else the CPU.
DeviceLimits limits_for(const std::optional<place::Layout>& layout, int threads) {
  if (!layout) return {.limits = place::measure_cpu(threads)};
  const auto held = [](const place::Stage& stage) { return stage.gpu ? stage.weight_bytes : 0; };
  const size_t gpu = *std::ranges::max(layout->placement.stages, {}, held).gpu;
  return {layout->cards[gpu].label, layout->hardware.gpus[gpu].limits};
}

class Bench final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    constexpr int kMostTokens = 1 << 24;
    model_.declare(arguments);
    arguments.number("--depth", depth_, "Tokens already in the context (default 0)", 0, kMostTokens);
    arguments.number("--prefill", prefill_, "Tokens of prompt in a round (default 512)", 1, kMostTokens);
    arguments.number("--decode", decode_, "Tokens decoded in a round (default 64)", 1, kMostTokens);
    arguments.number("--sequences", sequences_, "Sequences decoded together (default 1)", 1, 64);
    arguments.number("--rounds", rounds_, "Rounds to take the median of (default 5)", 1, 1000);
    arguments.json(json_);
  }

  int run() override {
    const Model model = build_quantized_model(open_model_files(model_.resolve()), model_.options);
    if (model.pooler) fail("this times a model that writes text; for an embedding model, see bench/encoders.py");
    const int64_t tokens = int64_t{depth_ + std::max(prefill_, decode_) + kPageTokens} * sequences_;
    if (model_.options.context == 0) model_.options.context = static_cast<int>(std::min<int64_t>(tokens, 1 << 30));
    place::Loaded loaded;
    const double load_seconds = seconds_of([&] { loaded = place::load(model.graph, model_.options); });
    const auto& [runner, layout] = loaded;
    const auto [device, limits] = limits_for(layout, model_.options.threads);

    Stopwatch stopwatch(*runner, depth_, std::max(prefill_, decode_), sequences_);
    for (int round = 0; round < rounds_; ++round) stopwatch.round(prefill_, decode_);
    const auto [prefill, decode, best_decode, rounds] = stopwatch.speed();

    const Cost cost = token_cost(model.graph, runner->state_layout(), depth_);
    const double macs = cost.integer_macs + cost.float_macs;
    const double mac_limit = macs / limits.least_seconds({0, cost.integer_macs, cost.float_macs});
    const double token_bytes = decode_step_bytes(model.graph, runner->state_layout(), depth_, sequences_) / sequences_;
    const double bandwidth = decode * token_bytes;
    if (json_) {
      nlohmann::ordered_json report{
          {"depth", depth_},
          {"load_s", load_seconds},
          {"prefill_per_s", prefill},
          {"decode_per_s", decode},
          {"best_decode_per_s", best_decode},
          {"bytes_per_token", token_bytes},
          {"decode_gb_per_s", bandwidth / 1e9},
          {"limit_gb_per_s", limits.bytes / 1e9},
          {"prefill_gmac_per_s", prefill * macs / 1e9},
          {"limit_gmac_per_s", mac_limit / 1e9},
          {"resident_bytes", resident_bytes()},
          {"device", layout ? device : "cpu"},
      };
      if (layout) {
        report["plan"] = describe(layout->placement, layout->demand, layout->hardware);
        report["expected_prefill_per_s"] = layout->placement.prefill_per_s();
        report["expected_decode_per_s"] = layout->placement.decode_per_s();
      }
      fmt::println("{}", report.dump(2));
      return 0;
    }
    fmt::println("Loaded in {:.1f} s; {} resident. At depth {}:", load_seconds, format_bytes(resident_bytes()), depth_);
    fmt::println("prefill {:9.1f} tokens/s {:7.1f} GMAC/s, {:3.0f}% of {}'s {:.1f}", prefill, prefill * macs / 1e9,
                 100 * prefill * macs / mac_limit, device, mac_limit / 1e9);
    fmt::println("decode  {:9.1f} tokens/s {:7.1f} GB/s,   {:3.0f}% of {}'s {:.1f}", decode, bandwidth / 1e9,
                 100 * bandwidth / limits.bytes, device, limits.bytes / 1e9);
    return 0;
  }

 private:
  ModelArguments model_;
  int depth_ = 0;
  int prefill_ = 512;
  int decode_ = 64;
  int sequences_ = 1;
  int rounds_ = 5;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> make_bench() { return std::make_unique<Bench>(); }

}  // namespace hone
