#include "backend/cpu/expert_stream.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/log.h"

namespace hone::cpu {
namespace {

constexpr int kReaders = 6;             // enough to keep a solid-state disk busy while some of them pack
constexpr double kLeastAccuracy = 0.5;  // a wrong prefetch delays the reads that are needed

template <class Visit>
void for_each_matrix(const part::Matmul& matmul, Visit visit) {
  visit(*matmul.weight);
  if (matmul.gate != nullptr) visit(*matmul.gate);
}

}  // namespace

ExpertStream::ExpertStream(const Graph& graph, int slots)
    : slots_(slots), buffer_bytes_(scratch_bytes(graph) / kReaders) {
  for (int i = 0; i < kReaders; ++i) readers_.emplace_back([this] { run_reader(); });
}

std::shared_ptr<ExpertStream> ExpertStream::serve(const Plan& plan, const Weights& weights) {
  std::shared_ptr<ExpertStream> served(this, [self = shared_from_this()](ExpertStream* /*same*/) { self->stop(); });
  const std::lock_guard lock(mutex_);
  std::map<BufferId, const op::Moe*> routes;
  for (const Part& part : plan.parts()) {
    if (const auto* route = std::get_if<part::Route>(&part.what)) routes[part.writes[0]] = route->op;
    const auto* matmul = std::get_if<part::Matmul>(&part.what);
    if (matmul == nullptr || matmul->spec.routing == MatmulSpec::Routing::dense) continue;

    Source source{matmul, &weights, 0, ExpertCache(matmul->spec.experts, weights.slots(*matmul->weight))};
    for_each_matrix(*matmul, [&](const Matrix& matrix) {
      source.bytes += matrix.bytes_each();
      for (const Location& piece : matrix.pieces) files_.try_emplace(piece.file.get(), *piece.file);
    });
    Layer& layer = layers_[routes.at(part.reads[part::Matmul::route])];
    layer.sources.push_back(&sources_.emplace(matmul, std::move(source)).first->second);
  }
  return served;
}

void ExpertStream::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_.notify_all();
  for (std::thread& reader : std::exchange(readers_, {})) reader.join();
}

size_t ExpertStream::scratch_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Node& node : graph.nodes()) {
    if (const auto* moe = std::get_if<op::Moe>(&node.op))
      bytes = std::max({bytes, moe->gate.bytes_each(), moe->up.bytes_each(), moe->down.bytes_each()});
  }
  return kReaders * UncachedFile::buffer_bytes(bytes);
}

void ExpertStream::fill() {
  const auto began = std::chrono::steady_clock::now();
  double missed = 0;  // bytes a token, if all experts are chosen equally often
  for (const auto& [op, layer] : layers_) {
    const int experts = op->up.count;
    std::vector<abi::MatmulGroup> first(std::min(slots_, experts));
    for (int expert = 0; expert < std::ssize(first); ++expert) first[expert] = {expert, 0, 1};
    want(*op, first);
    for (const Source* source : layer.sources) {
      while (!next_wave(*source->matmul).empty()) continue;
      missed += static_cast<double>(source->bytes) * op->used * std::max(1, experts - slots_) / experts;
    }
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - began;
  const double rate = static_cast<double>(take_traffic().read) / time.count();
  logger().warn(
      "the model does not fit in memory, so {} of each layer's {} experts stay there and the others are read as "
      "needed; at {}/s, the disk allows about {:.1f} tokens a second",
      slots_, layers_.begin()->first->up.count, format_bytes(static_cast<size_t>(rate)), rate / missed);
}

void ExpertStream::want(const op::Moe& op, Groups groups) {
  const std::lock_guard lock(mutex_);
  Layer& layer = layers_.at(&op);
  for (Source* source : layer.sources) {
    source->error = nullptr;
    ++source->generation;
    source->cache.want(groups);
    source->cache.remember();
  }
  for (const int expert : layer.predicted) {
    prediction_accuracy_ += ((layer.sources[0]->cache.awaits(expert) ? 1 : 0) - prediction_accuracy_) / 256;
  }
  layer.predicted.clear();
  reading_ = layer.sources;
  work_.notify_all();
}

void ExpertStream::prefetch(const op::Moe& op, Groups groups) {
  const std::lock_guard lock(mutex_);
  Layer& layer = layers_.at(&op);
  for (const abi::MatmulGroup& group : groups) layer.predicted.push_back(group.matrix);
  if (prediction_accuracy_ < kLeastAccuracy) return;
  for (Source* source : layer.sources) reading_.emplace_back(source)->cache.want(groups);
  work_.notify_all();
}

ExpertStream::Groups ExpertStream::next_wave(const part::Matmul& matmul) {
  std::unique_lock lock(mutex_);
  Source& source = sources_.at(&matmul);
  source.cache.end_wave();
  work_.notify_one();
  loaded_.wait(lock, [&] { return source.error || source.cache.wave_ready(); });
  if (source.error) {
    reading_.clear();
    std::rethrow_exception(source.error);
  }
  wave_.clear();
  traffic_.missed += source.cache.take_wave(wave_) * source.bytes;
  traffic_.used += wave_.size() * source.bytes;
  return wave_;
}

ExpertTraffic ExpertStream::traffic() const {
  const std::lock_guard lock(mutex_);
  return traffic_;
}

ExpertTraffic ExpertStream::take_traffic() {
  const std::lock_guard lock(mutex_);
  return std::exchange(traffic_, {});
}

void ExpertStream::run_reader() {
  const Reservation buffer(buffer_bytes_, Reservation::Pages::small);
  for (std::unique_lock lock(mutex_); !stopping_;) {
    std::optional<ExpertCache::Load> load;
    const auto found =
        std::ranges::find_if(reading_, [&](Source* from) { return !from->error && (load = from->cache.begin_load()); });
    if (!load) {
      work_.wait(lock);
      continue;
    }
    Source& source = **found;
    const uint64_t generation = source.generation;
    work_.notify_one();  // there may be more
    lock.unlock();
    std::exception_ptr error;
    try {
      read(source, *load, buffer);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    lock.lock();
    source.cache.end_load(*load, !error);
    traffic_.read += source.bytes;
    // A read that an earlier step began is simply tried again.
    if (error && generation == source.generation && source.cache.awaits(load->expert)) source.error = error;
    if (source.error || source.cache.wave_ready()) loaded_.notify_one();
  }
}

void ExpertStream::read(const Source& source, ExpertCache::Load load, const Reservation& buffer) const {
  for_each_matrix(*source.matmul, [&](const Matrix& matrix) {
    const std::byte* stored = buffer.data();
    if (matrix.convert) {
      matrix.read_rows(load.expert, 0, matrix.rows, buffer.data());
    } else {
      const Location start = matrix.locate(load.expert);
      stored = files_.at(start.file.get()).read(start.offset, matrix.bytes_each(), buffer.data());
    }
    source.weights->pack(matrix, load.slot, 0, matrix.rows, stored);
  });
}

}  // namespace hone::cpu
