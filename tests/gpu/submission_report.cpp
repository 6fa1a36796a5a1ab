// submission_report MODEL DEVICE: for test_watchdog.py. Loads, tunes and runs a model whose weights are zeros on a
// device that computes nothing, and prints what each part of that submitted, as a line of JSON.

#include <fmt/core.h>

#include "backend/gpu/testbed.h"
#include "base/topology.h"
#include "gpu/counting_device.h"
#include "models/model.h"

namespace {

using namespace hone;
using namespace hone::gpu;

Properties properties_of(const std::string& name) {
  const Properties large{.api = Api::vulkan,
                         .identity = name,
                         .units = 96,
                         .lanes = 32,
                         .most_threads = 1024,
                         .shared_bytes = 64 << 10,
                         .tile = 16,
                         .features = {.chains = false}};
  std::map<std::string, Properties> all;
  for (const char* each : {"vulkan", "integrated", "unsplit", "metal", "cuda"}) all[each] = large;
  all["integrated"].units = 8;
  all["integrated"].tile = 0;
  all["unsplit"].features = {.recordings = false, .split_attention = false, .chains = false};
  all["metal"].api = Api::metal;
  all["metal"].shared_bytes = 32 << 10;
  all["metal"].tile = 8;
  all["cuda"].api = Api::cuda;
  all["cuda"].shared_bytes = 99 << 10;
  return all.at(name);
}

void print(const std::string& part, CountingDevice& device) {
  const Tally t = device.take_tally();
  fmt::print(R"({{"part": "{}", "submissions": {}, "replays": {}, "largest": {}, "matmuls": {}, "attention": {}, )"
             R"("attention_blocks": {}, "attention_launches": {}}})"
             "\n",
             part, t.submissions, t.replays, t.largest, t.matmuls, t.attention, t.attention_blocks,
             t.attention_launches);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const Graph graph = build_model(open_model_files(arguments[1])).graph;
  const auto device = std::make_shared<CountingDevice>(properties_of(arguments[2]));
  measure_limits(*device);
  print("limits", *device);

  constexpr int kDeepest = 1 << 18;
  ProgramTestbed testbed(device, graph, {.tuning = Tuning::off, .threads = topology().cores}, kDeepest);
  print("load", *device);
  for (const KernelUse& use : testbed.uses()) testbed.step_seconds(use, use.kernel->workloads()[0]);
  print("tune", *device);

  ProgramRunner runner(testbed.program());
  const std::vector<Token> tokens(runner.limits().step_tokens);
  LoneSequence sequence(runner, kDeepest + runner.limits().step_tokens);
  for (const int depth : {0, 1 << 16, kDeepest}) {
    for (const int count : {1, 16, runner.limits().step_tokens}) {
      const Chunk chunk = sequence.chunk(std::span(tokens).first(count), depth, 1);
      runner.run({&chunk, 1});
      device->take_tally();
      runner.run({&chunk, 1});
      print(fmt::format("{} at {}", count, depth), *device);
    }
  }
}
