#pragma once

#include <condition_variable>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "backend/cpu/expert_cache.h"
#include "backend/cpu/weights.h"
#include "base/uncached_file.h"
#include "graph/runner.h"

namespace hone::cpu {

// A model's expert cache in main memory. It reads routed experts from the disk as steps need them, into the slots that
// Weights has for each routed matmul. Threads of its own read and pack, so a matmul computes one wave of experts while
// the next is on its way. It may serve several plans, one layer at a time.
class ExpertStream : public std::enable_shared_from_this<ExpertStream> {
 public:
  using Groups = std::span<const abi::MatmulGroup>;

  // For any of the graph's layers, with this many slots for each.
  ExpertStream(const Graph& graph, int slots);
  ~ExpertStream() { stop(); }

  static size_t scratch_bytes(const Graph& graph);
  [[nodiscard]] int slots() const { return slots_; }

  // Takes on a plan's routed matmuls. The result is this object, and must go before the weights do: that stops all
  // reads.
  [[nodiscard]] std::shared_ptr<ExpertStream> serve(const Plan& plan, const Weights& weights);
  // Fills the slots, and tells the user what speed the disk allows.
  void fill();

  // A layer has chosen its experts.
  void want(const op::Moe& layer, Groups groups);
  // The next layer will probably choose these. They are read while the disk is idle, if such predictions prove right.
  void prefetch(const op::Moe& layer, Groups groups);
  // Waits for the matmul's next groups, in order, each naming a slot. They stay until the next call; none ends them.
  // Throws if one cannot be read.
  Groups next_wave(const part::Matmul& matmul);

  [[nodiscard]] ExpertTraffic traffic() const;
  // Returns the traffic so far, and counts from zero again.
  ExpertTraffic take_traffic();

 private:
  struct Source {
    const part::Matmul* matmul = nullptr;
    const Weights* weights = nullptr;
    size_t bytes = 0;  // of one expert, in the file
    ExpertCache cache;
    std::exception_ptr error;
    uint64_t generation = 0;  // counts the calls of `want`
  };
  struct Layer {
    std::vector<Source*> sources;  // in the order of use
    std::vector<int> predicted;
  };

  void stop();
  void run_reader();
  void read(const Source& source, ExpertCache::Load load, const Reservation& buffer) const;

  int slots_;
  std::map<const File*, UncachedFile> files_;
  size_t buffer_bytes_;

  mutable std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable loaded_;
  std::map<const part::Matmul*, Source> sources_;
  std::map<const op::Moe*, Layer> layers_;
  std::vector<Source*> reading_;  // the most urgent first
  std::vector<abi::MatmulGroup> wave_;
  double prediction_accuracy_ = 1;  // a moving average
  ExpertTraffic traffic_;
  bool stopping_ = false;
  std::vector<std::thread> readers_;
};

}  // namespace hone::cpu
