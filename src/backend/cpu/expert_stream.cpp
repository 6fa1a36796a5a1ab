#include "backend/cpu/expert_stream.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace hone::cpu {
namespace {

constexpr int kReaders = 6;            // enough to keep a solid-state disk busy while some of them pack
constexpr double kWorthReading = 0.5;  // of guesses right; a wrong one takes the disk from what is wanted

template <class Visit>
void for_each_matrix(const part::Matmul& matmul, Visit visit) {
  visit(*matmul.weight);
  if (matmul.gate != nullptr) visit(*matmul.gate);
}

size_t buffer_bytes(const Plan& plan) {
  size_t bytes = 0;
  for (const auto& launch : plan.launches) {
    for (const Part& part : launch.parts) {
      if (const auto* route = std::get_if<part::Route>(&part.what)) {
        bytes =
            std::max({bytes, route->op->gate.bytes_each(), route->op->up.bytes_each(), route->op->down.bytes_each()});
      }
    }
  }
  return UncachedFile::buffer_bytes(bytes);
}

}  // namespace

ExpertStream::ExpertStream(const Plan& plan, const Weights& weights)
    : weights_(weights), buffer_bytes_(buffer_bytes(plan)) {
  std::map<BufferId, const op::Moe*> routes;
  for (const auto& launch : plan.launches) {
    for (const Part& part : launch.parts) {
      if (const auto* route = std::get_if<part::Route>(&part.what)) routes[part.writes[0]] = route->op;
      const auto* matmul = std::get_if<part::Matmul>(&part.what);
      if (matmul == nullptr || matmul->spec.routing == MatmulSpec::Routing::dense) continue;

      Source source{matmul, 0, ExpertCache(matmul->spec.experts, weights.slots(*matmul->weight))};
      for_each_matrix(*matmul, [&](const Matrix& matrix) {
        source.bytes += matrix.bytes_each();
        for (const Location& piece : matrix.pieces) files_.try_emplace(piece.file.get(), *piece.file);
      });
      Layer& layer = layers_[routes.at(part.reads[part::Matmul::route])];
      layer.sources.push_back(&sources_.emplace(matmul, std::move(source)).first->second);
    }
  }
  for (int i = 0; i < kReaders; ++i) readers_.emplace_back([this] { read_on(); });
}

ExpertStream::~ExpertStream() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_.notify_all();
  for (std::thread& reader : readers_) reader.join();
}

size_t ExpertStream::scratch_bytes(const Plan& plan) { return kReaders * buffer_bytes(plan); }

double ExpertStream::fill() {
  const auto began = std::chrono::steady_clock::now();
  for (const auto& [op, layer] : layers_) {
    std::vector<abi::MatmulGroup> first(weights_.slots(op->down));
    for (int expert = 0; expert < std::ssize(first); ++expert) first[expert] = {expert, 0, 1};
    want(*op, first);
    for (const Source* source : layer.sources) {
      while (!next_wave(*source->matmul).empty()) continue;
    }
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - began;
  const std::lock_guard lock(mutex_);
  return static_cast<double>(std::exchange(traffic_, {}).read) / time.count();
}

void ExpertStream::want(const op::Moe& op, Groups groups) {
  const std::lock_guard lock(mutex_);
  Layer& layer = layers_.at(&op);
  for (Source* source : layer.sources) {
    source->error = nullptr;
    ++source->turn;
    source->cache.want(groups);
    source->cache.remember();
  }
  for (const int expert : layer.guessed) {
    guesses_right_ += ((layer.sources[0]->cache.awaits(expert) ? 1 : 0) - guesses_right_) / 256;
  }
  layer.guessed.clear();
  reading_ = layer.sources;
  work_.notify_all();
}

void ExpertStream::guess(const op::Moe& op, Groups groups) {
  const std::lock_guard lock(mutex_);
  Layer& layer = layers_.at(&op);
  for (const abi::MatmulGroup& group : groups) layer.guessed.push_back(group.matrix);
  if (guesses_right_ < kWorthReading) return;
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

void ExpertStream::read_on() {
  const Reservation buffer(buffer_bytes_, Reservation::Pages::small);
  for (std::unique_lock lock(mutex_); !stopping_;) {
    std::optional<ExpertCache::Load> load;
    const auto found =
        std::ranges::find_if(reading_, [&](Source* source) { return (load = source->cache.begin_load()).has_value(); });
    if (!load) {
      work_.wait(lock);
      continue;
    }
    Source& source = **found;
    const uint64_t turn = source.turn;
    work_.notify_one();  // there may be more
    lock.unlock();
    std::exception_ptr error;
    try {
      read(*source.matmul, *load, buffer);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    lock.lock();
    source.cache.end_load(*load, !error);
    traffic_.read += source.bytes;
    // A read that an earlier step began is simply tried again.
    if (error && turn == source.turn && source.cache.awaits(load->expert)) source.error = error;
    if (source.error || source.cache.wave_ready()) loaded_.notify_one();
  }
}

void ExpertStream::read(const part::Matmul& matmul, ExpertCache::Load load, const Reservation& buffer) const {
  for_each_matrix(matmul, [&](const Matrix& matrix) {
    const std::byte* stored = buffer.data();
    if (matrix.convert) {
      matrix.read_rows(load.expert, 0, matrix.rows, buffer.data());
    } else {
      const Location start = matrix.locate(load.expert);
      stored = files_.at(start.file.get()).read(start.offset, matrix.bytes_each(), buffer.data());
    }
    weights_.pack(matrix, load.slot, 0, matrix.rows, stored);
  });
}

}  // namespace hone::cpu
