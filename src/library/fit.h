#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "hone/options.h"
#include "library/catalogue.h"
#include "library/facts.h"
#include "place/planner.h"

namespace hone {

// A model fits only with room for this many tokens. A coding agent's first prompt is about half of it.
constexpr int kUsefulContext = 32768;

// What a model would run on.
struct Machine {
  place::Hardware hardware;  // with empty GPUs, and usual_memory() on the host
  EngineOptions options;
};

struct GpuName {
  std::string device;  // as --device takes it
  std::string title;
};

// Those that a value of --device allows. It looks once in a process, and throws if one that is named is missing.
std::vector<GpuName> gpus_here(const std::string& devices);

// Of all the GPUs that the options allow, now.
size_t free_gpu_bytes(const EngineOptions& options);

// Takes about a quarter of a second, once in a process; the first time ever, it also compiles a kernel.
Machine measure_machine(const EngineOptions& options);

struct Fit {
  bool fits = false;        // the weights, and a context of some use
  size_t bytes = 0;         // of memory, before any context
  int context = 0;          // the most that fits, up to the model's own
  double decode_per_s = 0;  // tokens, for one sequence at a small depth
};

// The planner's estimate, with the model taken as equal layers and no expert streamed.
Fit fit_of(const ModelFacts& facts, const Machine& machine);

// A catalogue model at one quantisation.
struct Offer {
  const CatalogueModel* model = nullptr;
  std::string name;  // such as "qwen3.5-9b:Q4_K_M"; good wherever a MODEL is, and its name once it is here
  std::string quant;
  size_t download_bytes = 0;
  Fit fit;
  bool recommended = false;  // true of exactly one offer
  bool here = false;
};

// One for each catalogue model, in its order: the edition that is here, else the usual one, else a smaller one that
// fits.
std::vector<Offer> offers(const Machine& machine);

// The name of the recommended offer. It depends on the memory alone, so it is the same every day.
std::string recommended_model(const EngineOptions& options);

struct ModelDetails {
  std::string family;
  std::string quant;  // the type that holds most of the weights
  double parameters = 0;
  int context = 0;  // positions that it was trained for
  Fit fit;
  Abilities abilities;
};

// Reads a model's headers. Throws, with the cause, if Hone cannot run it.
ModelDetails inspect_model(const std::filesystem::path& path, const Machine& machine);

}  // namespace hone
