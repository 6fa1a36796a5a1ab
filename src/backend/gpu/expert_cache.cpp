#include "backend/gpu/expert_cache.h"

#include <algorithm>
#include <cmath>

#include "backend/gpu/kernels/packing.h"
#include "base/numbers.h"
#include "graph/budget.h"
#include "plan/cost.h"

namespace hone::gpu {
namespace {

constexpr double kPlaneSlowdown = 2;  // of the CPU's arithmetic on weights that are packed for a GPU
constexpr size_t kMostMoves = 16;     // after a step; they take the CPU's bandwidth too

bool is_on_device(Address place) { return place != 0 && (place & (kOverBus | kEitherWay)) == 0; }

}  // namespace

ExpertCache::ExpertCache(Device& device, const Plans& plans, const Options& options, ThreadPool& pool)
    : device_(device), options_(options.cached), places_(table_capacity(Count::experts, options)) {
  const std::vector<Node>& nodes = plans.decomposed.graph.nodes();
  const auto head = std::ranges::find_if(nodes, &Node::is<op::KeepOutputs>) - nodes.begin();
  size_t largest = 0;
  for (const Value value : plans.cached) {
    const auto& op = std::get<op::Moe>(nodes[value].op);
    Layer& layer = layers_.emplace_back(Layer{&op, layout_of(op).bytes, value < head});
    const int slots = std::min(options_.slots, op.up.count);
    if (slots > 0) layer.slots = device.allocate(slots * layer.expert_bytes, Place::device);
    slots_.add_layer(op.up.count, op.used, slots);
    largest = std::max(largest, layer.expert_bytes);
  }
  for (auto& buffer : buffers_) {
    if (options_.upload_slots > 0) buffer = device.allocate(options_.upload_slots * largest, Place::device);
  }
  if (options.weights) {
    load(pool);
  } else {
    for (Layer& layer : layers_) layer.pinned = device.allocate(0, Place::pinned);  // to be counted as such
  }
}

void ExpertCache::load(ThreadPool& pool) {
  std::vector<const op::Moe*> ops;
  for (const Layer& layer : layers_) ops.push_back(layer.op);
  cpu_.emplace(ops, pool);
  require_free_memory(host_bytes());
  for (Layer& layer : layers_) {
    const size_t bytes = layer.op->up.count * layer.expert_bytes + abi::kPlaneSlack;
    try {
      layer.pinned = device_.allocate(bytes, Place::pinned);
    } catch (const OutOfMemory&) {  // Windows and amdgpu pin at most half of main memory
      layer.pageable = Reservation(bytes, Reservation::Pages::huge);
    }
    pool.run(layer.op->up.count, [&](int i) { pack(*layer.op, i, layer.weights() + i * layer.expert_bytes); });
    std::vector<Upload> first;
    for (int i = 0; i < std::min(options_.slots, layer.op->up.count); ++i)
      first.push_back({&layer, i, layer.slots.get(), i});
    send(first);
  }
}

size_t ExpertCache::device_bytes() const {
  size_t bytes = buffers_[0] ? 2 * buffers_[0]->size : 0;
  for (const Layer& layer : layers_) bytes += layer.slots ? layer.slots->size : 0;
  return bytes;
}

size_t ExpertCache::host_bytes() const {
  size_t bytes = 0;
  for (const Layer& layer : layers_) bytes += layer.op->up.count * layer.expert_bytes;
  return bytes;
}

std::span<Address> ExpertCache::places(int layer) {
  return std::span(places_).subspan(size_t{1} * layer * options_.experts, layers_[layer].op->up.count);
}

std::span<const Address> ExpertCache::begin(int tokens, int outputs) {
  if (uploading_.valid()) std::exchange(uploading_, {}).wait();  // of a step that failed
  uploads_ = false;
  for (int index = 0; Layer& layer : layers_) {
    const std::span<Address> own = places(index);
    const Workload workload = workload_of(layer.in_body ? tokens : outputs);
    const bool reads = layer.pinned && workload < Workload::chunk;
    for (int expert = 0, absent = 0; expert < layer.op->up.count; ++expert) {
      const int slot = slots_.slot_of(index, expert);
      own[expert] = slot < 0 ? 0 : layer.slots->address + slot * layer.expert_bytes;
      // Several tokens miss enough experts for any fixed division to be even, and each expert is then read once.
      if (slot < 0 && reads && (workload == Workload::one || options_.goes_over_bus(absent++)))
        own[expert] =
            layer.pinned->address + expert * layer.expert_bytes + (workload == Workload::one ? kEitherWay : kOverBus);
    }
    layer.choices.clear();
    layer.uploaded.clear();
    if (layer.in_body && workload == Workload::chunk) layer.uploaded = choose_uploads(index, tokens);
    for (size_t slot = 0; const int expert : layer.uploaded)
      own[expert] = buffers_[index % 2]->address + slot++ * layer.expert_bytes;
    uploads_ |= !layer.uploaded.empty();
    ++index;
  }
  return places_;
}

Cost ExpertCache::cpu_cost(int layer, int expert, int tokens) const {
  const op::Moe& op = *layers_[layer].op;
  const double rate = std::min(slots_.rate(layer, expert), 1.0F);
  return {.bytes = (1 - std::pow(1 - rate, tokens)) * static_cast<double>(layers_[layer].expert_bytes),
          .integer_macs = tokens * rate * op.cost(0).integer_macs / op.used * kPlaneSlowdown};
}

// The most used first, until the CPU would finish the rest in a sixth of the uploads' time. It has only part of a
// layer's time for them, and the device waits if it is late.
std::vector<int> ExpertCache::choose_uploads(int layer, int tokens) const {
  const auto cpu_seconds = [&](int expert) { return decode_seconds(cpu_cost(layer, expert, tokens), options_.cpu); };
  std::vector<int> absent;
  double left = 0;
  for (int expert = 0; expert < layers_[layer].op->up.count; ++expert) {
    if (slots_.slot_of(layer, expert) < 0) left += cpu_seconds(absent.emplace_back(expert));
  }
  std::ranges::stable_sort(absent, std::greater(), [&](int expert) { return slots_.rate(layer, expert); });
  const double each = static_cast<double>(layers_[layer].expert_bytes) / options_.bus_bytes;
  int count = 0;
  while (count < std::min<int>(options_.upload_slots, static_cast<int>(absent.size())) && 6 * left > (count + 1) * each)
    left -= cpu_seconds(absent[count++]);
  absent.resize(count);
  return absent;
}

ExpertCache::Forecast ExpertCache::forecast(int layer, int tokens) const {
  const Layer& own = layers_[layer];
  Forecast forecast{static_cast<double>(own.uploaded.size() * own.expert_bytes)};
  for (int expert = 0; expert < own.op->up.count; ++expert) {
    const Address place = places_[size_t{1} * layer * options_.experts + expert];
    if (is_on_device(place)) continue;
    const double over_bus = (place & kOverBus) != 0 ? 1 : (place & kEitherWay) != 0 ? options_.bus_share() : 0;
    const Cost cost = cpu_cost(layer, expert, tokens);
    forecast.read_bytes += over_bus * cost.bytes;
    forecast.missed += slots_.rate(layer, expert) / static_cast<float>(own.op->used);
    forecast.cpu += {(1 - over_bus) * cost.bytes, (1 - over_bus) * cost.integer_macs};
  }
  return forecast;
}

void ExpertCache::send(std::span<const Upload> uploads) const {
  std::vector<Transfer> transfers;
  for (const auto& [layer, expert, to, slot] : uploads) {
    const size_t bytes = layer->expert_bytes;
    if (layer->pinned) transfers.push_back({to, slot * bytes, layer->pinned.get(), expert * bytes, bytes});
    if (!layer->pinned) device_.upload(*to, slot * bytes, {layer->weights() + expert * bytes, bytes});
  }
  if (!transfers.empty()) device_.copy_all(transfers);
}

std::future<void> ExpertCache::start(std::vector<Upload> uploads) {
  if (uploads.empty()) return {};
  return std::async(std::launch::async, [this, all = std::move(uploads)] { send(all); });
}

void ExpertCache::upload(int layer) {
  if (uploading_.valid()) uploading_.get();
  if (layer == std::ssize(layers_)) return;
  std::vector<Upload> uploads;
  for (int slot = 0; const int expert : layers_[layer].uploaded)
    uploads.push_back({&layers_[layer], expert, buffers_[layer % 2].get(), slot++});
  uploading_ = start(std::move(uploads));
}

void ExpertCache::compute_misses(int layer, int tokens, const ChoiceRecord* choices, const std::byte* x, float* out) {
  Layer& own = layers_[layer];
  const std::span marked(choices, size_t{1} * tokens * own.op->used);
  own.choices.assign(marked.begin(), marked.end());
  for (ChoiceRecord& choice : own.choices) choice.expert &= ~ChoiceRecord::kForCpu;
  const auto exists = [&](ChoiceRecord choice) { return std::cmp_less(choice.expert, own.op->up.count); };
  if (!std::ranges::all_of(own.choices, exists)) {
    own.choices.clear();
    throw KernelFault("the kernel \"choose experts\" names one that does not exist; please report this");
  }
  cpu_->compute(layer, own.weights(), {marked, x, out});
}

void ExpertCache::rebalance() {
  for (int index = 0; index < std::ssize(layers_); ++index) {
    const std::vector<ChoiceRecord>& choices = layers_[index].choices;
    if (choices.empty()) continue;
    slots_.count(index, choices);
    traffic_.chosen += choices.size();
    traffic_.uploaded += layers_[index].uploaded.size() * layers_[index].expert_bytes;
    for (const ChoiceRecord& choice : choices) traffic_.on_device += is_on_device(places(index)[choice.expert]) ? 1 : 0;
  }
  if (moving_.valid()) {
    if (moving_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    moving_.get();
    for (const ExpertSlots::Move& move : moves_) slots_.finish(move);
  }
  moves_ = slots_.begin_moves(kMostMoves);
  std::vector<Upload> uploads;
  for (const auto& [layer, expert, slot] : moves_)
    uploads.push_back({&layers_[layer], expert, layers_[layer].slots.get(), slot});
  for (const Upload& upload : uploads) traffic_.uploaded += upload.layer->expert_bytes;
  moving_ = start(std::move(uploads));
}

}  // namespace hone::gpu
