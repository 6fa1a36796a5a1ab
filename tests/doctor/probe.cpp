// doctor_probe worker: a worker whose parts are named for what it does in them: crash, hang, fail or anything else.
// doctor_probe tensors LAYERS: the benchmark model's keys, and its tensors with the mean and deviation of a sample.
// doctor_probe fit DEVICE: how much of it that device has room for.
// doctor_probe routing [GGUF]: how often its last layer, or that file's, chooses each expert.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <iostream>
#include <numeric>
#include <random>
#include <thread>

#include "backend/cpu/load.h"
#include "base/worker.h"
#include "doctor/steps/backend.h"
#include "graph/lone_sequence.h"
#include "models/model.h"

using namespace hone;
using namespace hone::doctor;

namespace {

void play_worker() {
  const Job job = Json::parse(std::cin);
  tie_to_parent(job.parent);
  AppendFile outcomes(job.outcomes);
  for (const std::string& part : job.parts) {
    if (&part != job.parts.data()) outcomes.append("\n");
    std::cerr << "in " << part << ", at /opt/a secret/driver.so\n";
    if (part == "crash") std::abort();
    if (part == "hang") std::this_thread::sleep_for(std::chrono::minutes(1));
    outcomes.append(to_text(Outcome{part == "fail" ? Result::failed : Result::ok, "done"}));
    if (part == "fail") return;
    if (part == "crash afterwards") std::abort();
  }
}

void print_tensors(int layers) {
  const ModelFiles files = benchmark_model({.layers = layers});
  nlohmann::json out{{"keys", files.metadata}};
  for (const auto& [name, tensor] : files.tensors) {
    const std::vector<float> sample = Matrix{name, tensor.type, 1, 1 << 14, 1, {tensor.location}}.read_floats(0, 0, 1);
    const double mean = std::reduce(sample.begin(), sample.end(), 0.0) / (1 << 14);
    const double squares = std::inner_product(sample.begin(), sample.end(), sample.begin(), 0.0) / (1 << 14);
    out["tensors"][name] = {type_info(tensor.type).name, tensor.shape, mean, std::sqrt(squares - mean * mean)};
  }
  std::cout << out;
}

void print_routing(const ModelFiles& files) {
  const Graph whole = build_model(files).graph;
  Value router = 0;
  for (const Node& node : whole.nodes()) router = std::holds_alternative<op::Moe>(node.op) ? node.inputs[1] : router;
  Graph graph;
  for (Value value = 0; value <= router; ++value) graph.add(whole[value].op, whole[value].inputs);

  const auto runner = cpu::load_runner(graph, {}, usable_tiers());
  LoneSequence sequence(*runner);
  std::mt19937 random;
  std::vector<int> counts(whole[router].width);
  std::vector<int> experts(counts.size());
  std::iota(experts.begin(), experts.end(), 0);
  for (int step = 0; step < 32; ++step) {
    std::vector<Token> tokens(64);
    for (Token& token : tokens) token = static_cast<Token>(random() % whole.nodes().back().width);
    for (const std::span<float> logits : sequence.feed(tokens, 64)) {
      std::ranges::sort(experts, std::greater(), [&](int expert) { return logits[expert]; });
      for (const int expert : std::span(experts).first(8)) ++counts[expert];
    }
  }
  fmt::println("{}", counts);
}

void print_fit(const std::string& device) try {
  std::cout << Backend({.device = device}).fit(ModelSize::kLayers).describe();
} catch (const Skipped&) {
  std::cout << "skipped";
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argv[1];
  if (mode == "worker") play_worker();
  if (mode == "tensors") print_tensors(std::stoi(argv[2]));
  if (mode == "fit") print_fit(argv[2]);
  if (mode == "routing") print_routing(argc > 2 ? open_model_files(argv[2]) : benchmark_model({}));
}
