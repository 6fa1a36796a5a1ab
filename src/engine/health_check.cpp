#include "engine/health_check.h"

#include <algorithm>
#include <numeric>

#include "base/log.h"
#include "device/errors.h"
#include "graph/lone_sequence.h"

namespace hone {
namespace {

constexpr int kProbeTokens = 32;  // enough for a GPU to take its plan for prompts
// A request that fails before it starts has found no memory on its device, which often passes by itself.
constexpr int kFailedStartsToProbe = 3;

}  // namespace

void HealthCheck::observe(const Sequence& finished) {
  if (finished.error) {
    const bool started = finished.cached_tokens.has_value();
    if ((++failures_ >= kFailedStartsToProbe || started) && !fault_) probe();
  } else if (finished.ended != update::Ended::cancelled) {
    failures_ = 0;
    fault_.reset();
  }
}

void HealthCheck::retry() {
  if (!fault_) return;
  probe();
  if (fault_ && lost_) throw gpu::Lost(*fault_);
}

void HealthCheck::probe() try {
  const RunnerLimits& limits = runner_.limits();
  const int length = std::min({kProbeTokens, limits.step_tokens, limits.vocabulary});
  Job job{.prompt = std::vector<Token>(length), .sampling = {.temperature = 0, .seed = 0}};
  std::iota(job.prompt.begin(), job.prompt.end(), 0);
  LoneSequence sequence(runner_, length);
  Sampler::Scratch scratch;
  Sampler(job).sample(sequence.feed(job.prompt, 1)[0], length, scratch);
  failures_ = 0;
  fault_.reset();
} catch (const std::exception& error) {
  if (!fault_) logger().error("the model cannot answer: {}", error.what());
  fault_ = error.what();
  lost_ = dynamic_cast<const gpu::Lost*>(&error) != nullptr;
}

}  // namespace hone
