#include "backend/gpu/counts.h"

#include <cmath>
#include <set>

#include "backend/gpu/dry_device.h"
#include "backend/gpu/kernels/matmul.h"
#include "backend/gpu/program.h"
#include "base/fail.h"
#include "plan/cost.h"

namespace hone::gpu {
namespace {

// From an H100, the one card that has been measured.
constexpr double kSecondsALaunch = 1.5e-6;  // unless launches overlap
constexpr double kSecondsAKernel = 2e-6;    // to fill and empty the device, in a chain too
constexpr double kSecondsAWait = 30e-6;
constexpr double kReadEfficiency = 0.85;
constexpr double kMultiplyEfficiency = 0.5;
// Unpacking and scaling take the float units, which bound the tensor cores' rate at these multiples of their own.
constexpr double kByteMatmulFloats = 2.2;
constexpr double kHalfMatmulFloats = 3.5;
constexpr double kAttentionFloats = 6;

class Counter {
 public:
  Counter(const Program& program, const StepSize& step, const Rates& rates)
      : program_(program), step_(step), rates_(rates) {}

  StepCounts count() {
    for (const Stage* stage : program_.stages()) {
      // The CPU's part of a layer runs beside the kernels up to the one that waits for it.
      if (stage->awaits_host) counts_.seconds = std::max(counts_.seconds, host_done_);
      stage->kernel ? add_kernel(*stage) : add_host(*stage);
    }
    const auto [launches, waits, handovers] = program_.prepare_step().tally();
    std::tie(counts_.launches, counts_.host_waits, counts_.handovers) = std::tie(launches, waits, handovers);
    counts_.seconds +=
        (program_.device().properties().features.overlap ? 0 : launches * kSecondsALaunch) + waits * kSecondsAWait;
    return counts_;
  }

 private:
  [[nodiscard]] StepSize size_in(const Stage& stage) const {
    return stage.section == kHead ? StepSize{step_.sequences, step_.sequences, step_.depth} : step_;
  }

  // Returns the bytes in the device's memory, and those that cross the bus.
  [[nodiscard]] std::array<double, 2> row_bytes_of(const Stage& stage,
                                                   const std::vector<plan::BufferId>& buffers) const {
    const std::vector<Operand> arguments = stage.kernel->default_code().arguments;
    std::array<double, 2> bytes{};
    for (const plan::BufferId id : std::set(buffers.begin(), buffers.end())) {
      const plan::Buffer& buffer = program_.plan_of(stage).buffers[id];
      // Others only put the stages in order.
      if (std::ranges::none_of(
              arguments, [&](Operand x) { return x.kind == Operand::Kind::buffer && std::cmp_equal(x.index, id); }))
        continue;
      bytes[buffer.memory == kHost ? 1 : 0] += static_cast<double>(buffer.row_bytes) * size_in(stage).tokens;
    }
    return bytes;
  }

  void add_kernel(const Stage& stage) {
    const StepSize size = size_in(stage);
    const Traffic traffic = stage.kernel->traffic(program_.settings_of(stage), size);
    const auto [read, fetched] = row_bytes_of(stage, stage.reads);
    const auto [written, sent] = row_bytes_of(stage, stage.writes);
    const double weights = traffic.weight_bytes - missed_ * traffic.cached_weight_bytes;
    const double macs = traffic.macs - missed_ * traffic.cached_macs;
    ++counts_.kernels;
    counts_.weight_bytes += weights;
    if (traffic.weight_bytes > 0)
      counts_.least_weight_bytes += stage.kernel->cost(size.tokens, 0).bytes * weights / traffic.weight_bytes;
    counts_.state_bytes += traffic.state_bytes;
    counts_.read_bytes += read;
    counts_.written_bytes += written;
    counts_.bus_bytes += fetched + sent;
    counts_.macs[static_cast<int>(traffic.unit)] += macs;
    if (stage.section == kUpload) counts_.bus_bytes += table_bytes_of_step();

    // Blocks of attention that read the same pages run together, and find them in a cache.
    const double state =
        traffic.unit != Unit::floats && traffic.weight_bytes == 0
            ? std::min(traffic.state_bytes, size.sequences * stage.kernel->cost(1, size.depth + size.tokens).bytes)
            : traffic.state_bytes;
    const double matmul_floats = traffic.unit == Unit::int8_matrices ? kByteMatmulFloats : kHalfMatmulFloats;
    const double rate = std::min(
        kMultiplyEfficiency * rates_.macs[static_cast<int>(traffic.unit)],
        (traffic.weight_bytes > 0 ? matmul_floats : kAttentionFloats) * rates_.macs[static_cast<int>(Unit::floats)]);
    counts_.seconds += kSecondsAKernel + (fetched + sent) / rates_.bus_bytes +
                       std::max((weights + state + read + written) / (kReadEfficiency * rates_.bytes), macs / rate);
  }

  [[nodiscard]] double table_bytes_of_step() const {
    double bytes = 0;
    for (int table = 0; table < kTables; ++table)
      bytes += 1.0 * program_.counts()[static_cast<Count>(table)] * kRecordBytes[table];
    return bytes;
  }

  void add_host(const Stage& stage) {
    const int tokens = size_in(stage).tokens;
    const int index = stage.host.index;
    if (stage.host.kind == HostWork::Kind::uploads) {
      counts_.seconds = std::max(counts_.seconds, upload_done_);
      if (index == std::ssize(program_.plans().cached)) return;
      const double bytes = program_.experts()->forecast(index, tokens).uploaded_bytes;
      counts_.uploaded_bytes += bytes;
      counts_.bus_bytes += bytes;
      upload_done_ = counts_.seconds + bytes / rates_.bus_bytes;
      return;
    }
    Cost cost;
    double reading = 0;  // seconds
    if (stage.host.kind == HostWork::Kind::misses) {
      const ExpertCache::Forecast forecast = program_.experts()->forecast(index, tokens);
      missed_ = forecast.missed;
      cost = forecast.cpu;
      counts_.uploaded_bytes += forecast.read_bytes;
      counts_.bus_bytes += forecast.read_bytes;
      reading = forecast.read_bytes / rates_.bus_bytes;
    } else {
      const Node& node = program_.graph()[index];
      const auto* moe = std::get_if<op::Moe>(&node.op);
      const double used = moe != nullptr ? 1.0 * moe->used / moe->up.count : 1;
      const Cost each = node.cost(0);
      cost = {each.bytes * (1 - std::pow(1 - used, tokens)) / used, tokens * each.integer_macs,
              tokens * each.float_macs};
    }
    counts_.cpu += cost;
    host_done_ = counts_.seconds + kSecondsAHandover / 2 + decode_seconds(cost, rates_.cpu);
    counts_.seconds += reading;
  }

  const Program& program_;
  StepSize step_;
  Rates rates_;
  StepCounts counts_;
  double missed_ = 0;  // of the latest cached layer's choices
  // Seconds into the step.
  double host_done_ = 0;
  double upload_done_ = 0;
};

}  // namespace

StepCounts& StepCounts::operator+=(const StepCounts& other) {
  for (const auto count :
       {&StepCounts::kernels, &StepCounts::launches, &StepCounts::host_waits, &StepCounts::handovers})
    this->*count += other.*count;
  for (const auto sum :
       {&StepCounts::weight_bytes, &StepCounts::least_weight_bytes, &StepCounts::state_bytes, &StepCounts::read_bytes,
        &StepCounts::written_bytes, &StepCounts::bus_bytes, &StepCounts::uploaded_bytes, &StepCounts::seconds}) {
    this->*sum += other.*sum;
  }
  for (int unit = 0; unit < kUnits; ++unit) macs[unit] += other.macs[unit];
  cpu += other.cpu;
  return *this;
}

StepCounts count_step(const Graph& graph, const Properties& device, Options options, const StepSize& step,
                      const Rates& rates) {
  if (step.tokens > options.step_tokens || step.sequences > std::min(step.tokens, options.step_outputs)) {
    fail("a step on {} has at most {} tokens, of at most {} sequences, each with a token", device.name,
         options.step_tokens, options.step_outputs);
  }
  options.weights = false;
  Program program(std::make_shared<DryDevice>(device), graph, std::move(options));
  const std::vector<Token> tokens(step.tokens);
  const std::vector<float> rows(size_t{1} * step.tokens * graph.input_width());
  const std::vector<std::byte*> pages(ceil_div(step.depth + step.tokens, kPageTokens));
  std::vector<Chunk> chunks;
  for (int i = 0; i < step.sequences; ++i) {
    const int count = (step.tokens + i) / step.sequences;
    chunks.push_back({.tokens = std::span(tokens).first(count),
                      .position = step.depth,
                      .pages = pages,
                      .outputs = 1,
                      .rows = rows.data(),
                      .windows = pages});
  }
  program.begin(chunks);
  return Counter(program, step, rates).count();
}

}  // namespace hone::gpu
