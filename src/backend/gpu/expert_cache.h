#pragma once

#include <future>
#include <optional>

#include "backend/gpu/cpu_experts.h"
#include "backend/gpu/expert_slots.h"
#include "backend/gpu/plan.h"
#include "base/memory.h"

namespace hone::gpu {

// A device's tier of the expert cache. Main memory holds every expert of the cached layers, and the device the most
// used. The CPU computes the others while the device works, but for a share that the device reads over the bus. For a
// prompt, those of the others that many tokens will choose are uploaded instead, each while the layer before it runs.
class ExpertCache {
 public:
  ExpertCache(Device& device, const Plans& plans, const Options& options, ThreadPool& pool);

  // Starts a step, and returns its table of places. Uploads between steps change nothing until `rebalance`.
  std::span<const Address> begin(int tokens, int outputs);
  // Whether this step has uploads.
  [[nodiscard]] bool uploads() const { return uploads_; }
  // The two kinds of HostWork.
  void upload(int layer);
  void compute_misses(int layer, int tokens, const ChoiceRecord* choices, const std::byte* x, float* out);
  // After a step, learns from its choices, and starts to move the experts that have become popular to the device.
  void rebalance();

  // Of what the current step has to do in a layer, on average.
  struct Forecast {
    double uploaded_bytes = 0;
    double read_bytes = 0;  // by kernels, over the bus
    double missed = 0;      // the fraction of the choices that are not on the device
    Cost cpu;
  };
  [[nodiscard]] Forecast forecast(int layer, int tokens) const;

  [[nodiscard]] const ExpertTraffic& traffic() const { return traffic_; }
  [[nodiscard]] size_t device_bytes() const;
  [[nodiscard]] size_t host_bytes() const;

 private:
  struct Layer {
    const op::Moe* op = nullptr;
    size_t expert_bytes = 0;
    bool in_body = false;            // every token of a step goes through it
    std::unique_ptr<Memory> slots;   // on the device; null if there are none
    std::unique_ptr<Memory> pinned;  // all the experts or, if the driver will pin no more,
    Reservation pageable;            // this
    std::vector<int> uploaded;       // in this step, in the order of their places
    std::vector<ChoiceRecord> choices;

    [[nodiscard]] std::byte* weights() const { return pinned ? pinned->host : pageable.data(); }
  };
  // Of an expert to the device.
  struct Upload {
    const Layer* layer;
    int expert;
    Memory* to;
    int slot;
  };

  void load(ThreadPool& pool);
  [[nodiscard]] std::span<Address> places(int layer);
  [[nodiscard]] Cost cpu_cost(int layer, int expert, int tokens) const;
  [[nodiscard]] std::vector<int> choose_uploads(int layer, int tokens) const;
  void send(std::span<const Upload> uploads) const;
  std::future<void> start(std::vector<Upload> uploads);

  Device& device_;
  CachedExperts options_;
  std::vector<Layer> layers_;
  ExpertSlots slots_;
  std::optional<CpuExperts> cpu_;
  std::array<std::unique_ptr<Memory>, 2> buffers_;  // for a prompt's uploads; layers take turns at them
  std::vector<Address> places_;                     // [layer][expert]
  bool uploads_ = false;
  ExpertTraffic traffic_;
  std::vector<ExpertSlots::Move> moves_;
  // These wait for their threads before anything else goes.
  std::future<void> moving_;
  std::future<void> uploading_;
};

}  // namespace hone::gpu
