#pragma once

#include "graph/cost.h"
#include "graph/graph.h"

namespace hone {

// Of the matrices that are loaded.
size_t weight_bytes(const Graph& graph);
// Of those, the routed experts.
size_t expert_bytes(const Graph& graph);

// Of one token, by node. After KeepOutputs no multiply-adds count, since a prompt needs them for one row only.
std::vector<Cost> node_costs(const Graph& graph, int depth);
// Bytes of state that one token reads and writes.
double state_traffic(const StateLayout& layout, int depth);

// What one more token needs at some depth: bytes if it is decoded alone, and multiply-adds if it is in a prompt.
Cost token_cost(const Graph& graph, const StateLayout& layout, int depth);

// Bytes that a decode step of this many sequences reads. Each has its own state; they share the dense weights, and
// those experts that a uniform router would give to several.
double decode_step_bytes(const Graph& graph, const StateLayout& layout, int depth, int sequences);

// The time that a token of this cost is expected to take on a device. bench/predict.py compares it with a measurement.
double decode_seconds(const Cost& cost, const Limits& limits);
// In prefill, `cost.bytes` is the token's part of the weights that its step reads.
double prefill_seconds(const Cost& cost, const Limits& limits);

// Of weights in main memory that a GPU and the CPU divide so as to end together, the GPU's part.
double share_of_bus(double bus_bytes, const Limits& cpu);
// Of the choices of experts, those that miss a cache with this fraction of them. It assumes that routers have
// favourites.
constexpr double missed_fraction(double held) { return (1 - held) * (1 - held); }
constexpr double kSecondsALayer = 35e-6;     // in decode, for a layer's small operators and waits
constexpr double kSecondsAHandover = 60e-6;  // of a token's row, between two devices
constexpr double kDiskBytesASecond = 2e9;    // assumed, for streamed experts

}  // namespace hone
