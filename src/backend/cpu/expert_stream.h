#pragma once

#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "backend/cpu/expert_cache.h"
#include "backend/cpu/weights.h"
#include "base/uncached_file.h"
#include "graph/runner.h"

namespace hone::cpu {

// Reads routed experts from the disk as steps call for them, into the slots that Weights has for each routed matmul.
// Threads of its own read and pack, so a matmul computes one wave of experts while the next is on its way.
class ExpertStream {
 public:
  using Groups = std::span<const abi::MatmulGroup>;

  ExpertStream(const Plan& plan, const Weights& weights);
  ~ExpertStream();

  static size_t scratch_bytes(const Plan& plan);
  // Fills the slots, and returns the bytes a second at which that went.
  double fill();

  // A layer has chosen its experts.
  void want(const op::Moe& layer, Groups groups);
  // The layer after it will probably choose these. They are read when nothing else is, if such guesses come true.
  void guess(const op::Moe& layer, Groups groups);
  // Waits for the matmul's next groups, in order, each naming a slot. They stay until the next call; none ends them.
  // Throws if one cannot be read.
  Groups next_wave(const part::Matmul& matmul);

  [[nodiscard]] ExpertTraffic traffic() const;

 private:
  struct Source {
    const part::Matmul* matmul = nullptr;
    size_t bytes = 0;  // of one expert, in the file
    ExpertCache cache;
    std::exception_ptr error;
    uint64_t turn = 0;  // counts the calls of `want`
  };
  struct Layer {
    std::vector<Source*> sources;  // in the order of use
    std::vector<int> guessed;
  };

  void read_on();
  void read(const part::Matmul& matmul, ExpertCache::Load load, const Reservation& buffer) const;

  const Weights& weights_;
  std::map<const File*, UncachedFile> files_;
  size_t buffer_bytes_;

  mutable std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable loaded_;
  std::map<const part::Matmul*, Source> sources_;
  std::map<const op::Moe*, Layer> layers_;
  std::vector<Source*> reading_;  // the most urgent first
  std::vector<abi::MatmulGroup> wave_;
  double guesses_right_ = 1;  // a moving mean
  ExpertTraffic traffic_;
  bool stopping_ = false;
  std::vector<std::thread> readers_;
};

}  // namespace hone::cpu
