
#include <deque>

#include "backend/cpu/load.h"
#include "backend/cpu/program.h"
#include "backend/cpu/testbed.h"
#include "backend/gpu/testbed.h"
#include "base/console.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/topology.h"
#include "cli/model_arguments.h"
#include "cli/verb.h"
#include "engine/quantized.h"
#include "models/vision/tower.h"
#include "place/encoder.h"
#include "place/gpu_step_tuner.h"
#include "place/load.h"
#include "place/runner.h"
#include "place/step_report.h"
#include "place/step_tuner.h"
#include "plan/cost.h"
#include "text/characters.h"
#include "text/request_json.h"
#include "tune/idle.h"
#include "tune/stopwatch.h"
#include "tune/tuner.h"

namespace hone {
namespace {

// The two runners take turns if both fit in main memory, since the machine's own speed drifts.
std::array<Speed, 2> default_and_tuned(const Graph& graph, EngineOptions options, bool on_gpu,
                                       std::optional<int> rounds) {
  const int prompt = on_gpu ? gpu::Options().step_tokens : 512;
  constexpr int kReply = 32;
  constexpr int kMostRounds = 15;
  constexpr double kSeconds = 12;
  const size_t available = system_memory().available;
  const size_t together =
      !on_gpu && 3 * weight_bytes(graph) < (options.memory != 0 ? std::min(options.memory, available) : available) ? 2
                                                                                                                   : 1;

  std::array<Speed, 2> speeds;
  for (size_t first = 0; first < speeds.size(); first += together) {
    std::vector<std::unique_ptr<Runner>> runners;
    std::deque<Stopwatch> stopwatches;
    for (size_t i = first; i < first + together; ++i) {
      options.tuning = i == 0 ? Tuning::off : Tuning::stored;
      stopwatches.emplace_back(*runners.emplace_back(load_runner(graph, options)), 0, prompt);
    }
    double seconds = 0;
    for (int round = 0; round < rounds.value_or(kMostRounds) && (rounds || seconds < kSeconds); ++round) {
      for (Stopwatch& stopwatch : stopwatches) seconds += stopwatch.round(prompt, kReply);
    }
    std::ranges::transform(stopwatches, &speeds[first], &Stopwatch::speed);
  }
  return speeds;
}

class Tune final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    model_.declare(arguments);
    arguments.number("--budget", budget_, "Seconds to search for (default 60); a later run carries on", 0.0, 1e6);
    arguments.number("--rounds", rounds_, "Of default against tuned. Default: up to 15, as fit in 12 s", 1, 1000);
    arguments.flag("--exhaustive", exhaustive_, "Time every candidate, not only those near the best");
    arguments.flag("--from-slowest", from_slowest_,
                   "Test the search: restart it from the worst that --exhaustive found");
    arguments.flag("--explain", explain_,
                   "Show the plan, each kernel's source and its fraction of the limit; do not search");
    arguments.number("--tokens", counted_.tokens,
                     "With --explain: the tokens in the step that is counted on a GPU (default 1)", 1, 65535);
    arguments.number("--sequences", counted_.sequences, "The sequences that those tokens belong to (default 1)", 1,
                     65535);
    arguments.number("--depth", counted_.depth, "The tokens before them in each sequence (default 0)", 0, 1 << 24);
    arguments.text("--card", "NAME", card_, "Only count that step, for a card that need not be here, such as rtx-4070");
    arguments.flag("--sample", sample_, "Load only a few layers on the GPU, as when a server has the model there");
    arguments.flag("--quiet", quiet_, "Only search; the exit status is 3 if the time ran out first");
    arguments.text("--progress", "FILE", progress_file_, "Keep the name of the kernel that is being searched in FILE");
    arguments.json(json_);
  }

  int run() override {
    const ModelFiles files = open_model_files(model_.resolve());
    const Model model = build_quantized_model(files, model_.options);
    model_.options.tuning = Tuning::stored;
    if (!card_.empty()) return count_for_card(model);
    const bool on_gpu = !model.pooler && tune_gpus(model);
    if (model.pooler) {
      tune_encoder(model.graph);
    } else {
      if (!on_gpu && !tune_cpu(model.graph)) tune_cpu(model.graph);
      tune_vision(files, model);
    }
    if (quiet_) return finished_ ? 0 : IdleTuning::kUnfinished;
    std::optional<std::array<Speed, 2>> speeds;
    if (!explain_ && !sample_ && !model.pooler)
      speeds = default_and_tuned(model.graph, model_.options, on_gpu, rounds_);
    show("");
    json_ ? print_json(speeds) : print_text(speeds);
    return 0;
  }

 private:
  int count_for_card(const Model& model) const {
    const auto report =
        place::report_step(model.graph, model_.options, model.context, place::known_card(card_), counted_);
    json_ ? fmt::println("{}", to_text(Json{{"counts", report.figures()}}, 2)) : fmt::print("{}", report.text());
    return 0;
  }

  // Returns whether the model lies on any.
  bool tune_gpus(const Model& model) {
    std::vector<place::SampledStage> stages;
    if (sample_) {
      stages = place::sampled_gpu_stages(model.graph, model_.options, model.context);
      if (stages.empty()) fail("--sample is for a model on a GPU, and this one would run on the CPU");
    } else {
      const std::vector<place::GpuStage> whole = place::gpu_stages(model.graph, model_.options, model.context);
      if (explain_ && !whole.empty()) counts_ = place::report_step(whole, counted_, model_.options.threads);
      for (const place::GpuStage& stage : whole) stages.push_back({stage, stage.graph});
    }
    budget_ /= static_cast<double>(std::max<size_t>(stages.size(), 1));
    for (place::SampledStage& stage : stages) tune_gpu(stage);
    return !stages.empty();
  }

  // Whole steps come first, since they decide which kernels there are. They get up to a third of the time.
  void tune_gpu(place::SampledStage& stage) {
    const auto make_testbed = [&] {
      if (!explain_) {
        const auto start = std::chrono::steady_clock::now();
        const auto deadline = start + std::chrono::milliseconds(static_cast<int64_t>(1000 * budget_ / 3));
        finished_ &= place::tune_gpu_steps(stage, stage.whole, deadline, [&](const std::string& test) {
          note_progress(test);
          show("Tuning " + test);
        });
        step_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        searched_seconds_ += step_seconds_;
      }
      stage.options.step = place::best_gpu_step(stage.card, stage.whole);
      step_ = describe(*stage.options.step);
      return std::make_unique<gpu::ProgramTestbed>(stage.card.device, stage.graph, stage.options);
    };
    tune(make_testbed);
  }

  // Returns false if it has chosen another plan, whose kernels have yet to be tuned.
  bool tune_cpu(const Graph& graph) {
    ThreadPool& pool = shared_pool(model_.options.threads);
    const cpu::Program program(graph, model_.options, pool);
    place::StepTuner steps(program, model_.options);
    finished_ = true;
    tune([&] { return testbed_of(program, pool); }, &steps);
    step_ = describe(steps.best());
    return explain_ || !steps.outdated();
  }

  // It gets what time the text model leaves.
  void tune_vision(const ModelFiles& files, const Model& model) {
    if (!finished_ || sample_) return;
    const std::optional<Vision> vision = find_vision(files, model.graph, model_.options);
    if (!vision) return;
    tune_encoder(vision->tower.trunk);
    tune_encoder(vision->tower.projector);
  }

  // Its steps have no settings of their own.
  void tune_encoder(const Graph& graph) {
    constexpr int kStepTokens = 2048;
    const EngineOptions& options = model_.options;
    step_seconds_ = searched_seconds_;
    if (const auto stage = place::Encoder(graph, options, kStepTokens).gpu_stage())
      return tune([&] { return std::make_unique<gpu::ProgramTestbed>(stage->card.device, graph, stage->options); });
    ThreadPool& pool = shared_pool(options.threads);
    const cpu::Program program(cpu::encoder_graph(graph, options), options, pool, usable_tiers(),
                               cpu::Choice{.step = {.expand = 0}});
    tune([&] { return testbed_of(program, pool); });
  }

  static std::unique_ptr<Testbed> testbed_of(const cpu::Program& program, const ThreadPool& pool) {
    return std::make_unique<cpu::TrialTestbed>(program.cache(), pool.threads(), program.uses(), program.explain());
  }

  void tune(const std::function<std::unique_ptr<Testbed>()>& make_testbed, place::StepTuner* steps = nullptr) {
    Tuner tuner(make_testbed);
    if (explain_) explanation_ += printable(tuner.testbed().explain());
    if (!explain_) search(tuner, steps);
    if (quiet_ || (steps != nullptr && !explain_ && steps->outdated())) return;
    show("Comparing with the defaults");
    std::ranges::move(tuner.report(), std::back_inserter(reports_));
  }

  void search(Tuner& tuner, place::StepTuner* steps) {
    const auto mode = from_slowest_ ? Tuner::Mode::from_slowest
                      : exhaustive_ ? Tuner::Mode::exhaustive
                                    : Tuner::Mode::search;
    const auto start = std::chrono::steady_clock::now();
    const auto elapsed = [&] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    double next_line = 0;
    const Tuner::Progress progress = [&](const std::string& kernel) {
      note_progress(kernel);
      if (!interactive_ && elapsed() < next_line) return;
      next_line = elapsed() + 5;
      show(fmt::format("Tuning, {:.0f} of {:.0f} s: {}", elapsed(), budget_, kernel));
    };
    const std::chrono::duration<double> budget(steps != nullptr ? budget_ - searched_seconds_
                                                                : budget_ - step_seconds_);
    finished_ &= steps != nullptr ? steps->run(tuner, mode, budget, progress) : tuner.run(mode, budget, progress);
    note_progress("");
    searched_seconds_ += elapsed();
  }

  void note_progress(const std::string& kernel) const {
    if (!progress_file_.empty()) replace_file(progress_file_, kernel);
  }

  void show(const std::string& progress) const {
    if (quiet_) return;
    if (interactive_) {
      fmt::print(stderr, "\r\x1b[K{}", progress);
    } else if (!progress.empty()) {
      fmt::println(stderr, "{}", progress);
    }
  }

  void print_text(const std::optional<std::array<Speed, 2>>& speeds) const {
    if (explain_) fmt::println("{}", explanation_);
    fmt::println("{:42} {:11} {:>10} {:>10} {:>5} {:>8}  settings", "kernel", "tokens", "default us", "tuned us",
                 "gain", "of limit");
    for (const KernelReport& r : reports_) {
      fmt::println("{:42} {:11} {:10.1f} {:10.1f} {:5.2f} {:7.0f}%  {}", r.name, name_of(r.workload),
                   1e6 * r.default_seconds, 1e6 * r.tuned_seconds, r.default_seconds / r.tuned_seconds,
                   100 * r.least_seconds / r.tuned_seconds, describe(r.settings));
    }
    if (!step_.empty()) fmt::println("\nwhole step: {}", step_);
    if (counts_) fmt::print("\n{}", counts_->text());
    if (speeds) print_speeds(speeds->front(), speeds->back());
    if (explain_ || sample_) return;
    fmt::println("\n{}", finished_ ? "The search is complete." : "The time ran out; run this again to carry on.");
  }

  static void print_speeds(const Speed& before, const Speed& after) {
    fmt::println("\n{:24} {:>10} {:>10} {:>5}", "end to end, tokens/s", "default", "tuned", "gain");
    fmt::println("{:24} {:10.1f} {:10.1f} {:5.2f}", "prefill", before.prefill, after.prefill,
                 after.prefill / before.prefill);
    fmt::println("{:24} {:10.1f} {:10.1f} {:5.2f}", "decode", before.decode, after.decode,
                 after.decode / before.decode);
  }

  void print_json(const std::optional<std::array<Speed, 2>>& speeds) const {
    Json out{{"kernels", Json::array()}};
    for (const KernelReport& kernel : reports_) out["kernels"].push_back(kernel.figures());
    out["step"] = step_;
    if (counts_) out["counts"] = counts_->figures();
    if (!explain_ && !sample_) out.update({{"complete", finished_}, {"search_s", searched_seconds_}});
    if (speeds) {
      for (const auto& [name, speed] : {std::pair{"default", speeds->front()}, {"tuned", speeds->back()}}) {
        out[name] = {{"prefill_per_s", speed.prefill}, {"decode_per_s", speed.decode}};
      }
    }
    if (explain_) out["explanation"] = explanation_;
    fmt::println("{}", to_text(out, 2));
  }

  ModelArguments model_;
  double budget_ = 60;
  std::optional<int> rounds_;
  bool exhaustive_ = false;
  bool from_slowest_ = false;
  bool explain_ = false;
  bool quiet_ = false;
  bool json_ = false;
  const bool interactive_ = is_terminal(Stream::errors);
  bool finished_ = true;
  double searched_seconds_ = 0;
  std::string explanation_;
  std::vector<KernelReport> reports_;
  std::string step_;         // the settings of whole steps
  double step_seconds_ = 0;  // of the budget, that went before the kernels of a GPU or an encoder
  gpu::StepSize counted_;
  std::string card_;
  std::optional<place::StepReport> counts_;
  bool sample_ = false;
  std::string progress_file_;
};

}  // namespace

std::unique_ptr<Verb> make_tune() { return std::make_unique<Tune>(); }

}  // namespace hone
