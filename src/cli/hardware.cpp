#include <fmt/ranges.h>

#include "base/memory.h"
#include "base/topology.h"
#include "cli/verb.h"
#include "device/cpu/tier.h"
#include "place/load.h"
#include "text/request_json.h"

namespace hone {
namespace {

// A device's limits, or why it has none.
struct Measured {
  std::optional<Limits> limits;
  std::string problem;
};

template <class Measure>
Measured attempt(const Measure& measure) try {
  return {measure()};
} catch (const Error& error) {
  return {.problem = error.what()};
}

// A GPU, or an API that offers none.
struct Finding {
  std::string label;
  std::optional<gpu::Properties> properties;
  size_t free_bytes = 0;
  Measured measured;
};

std::vector<Finding> find_gpus() {
  std::vector<Finding> findings;
  for (const gpu::Api api : place::kApis) {
    try {
      const std::vector<place::Card> cards = place::cards_of(api);
      if (cards.empty()) fail("it finds no device");
      for (const place::Card& card : cards) {
        Finding& found = findings.emplace_back(Finding{card.label, card.properties(), card.device->free_bytes()});
        found.measured = card.properties().software ? Measured{.problem = "it is software, so it is used only if named"}
                                                    : attempt([&] { return gpu::measure_limits(*card.device); });
      }
    } catch (const Error& error) {
      findings.push_back({.label = std::string(word_for(api)), .measured = {.problem = error.what()}});
    }
  }
  return findings;
}

void add_figures(Json& report, const Measured& measured) {
  if (!measured.limits) {
    report["problem"] = measured.problem;
    return;
  }
  report["read_gb_per_s"] = measured.limits->bytes / 1e9;
  report["int8_gmac_per_s"] = measured.limits->integer_macs / 1e9;
  report["float_gmac_per_s"] = measured.limits->float_macs / 1e9;
}

std::string figures_of(const Measured& measured) {
  if (!measured.limits) return measured.problem;
  return fmt::format("{:.1f} GB/s read, {:.0f} GMAC/s in int8, {:.0f} GMAC/s in float", measured.limits->bytes / 1e9,
                     measured.limits->integer_macs / 1e9, measured.limits->float_macs / 1e9);
}

class Hardware final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    arguments.number("--threads", threads_, "Threads to measure with (default: one for each core)", 1, 1024);
    arguments.json(json_);
  }

  int run() override {
    memory_ = system_memory();
    for (const Tier& tier : usable_tiers()) tiers_.push_back(tier.name);
    const Measured cpu = attempt([&] { return place::measure_cpu(threads_); });
    const std::vector<Finding> gpus = find_gpus();
    const auto is_device = [](const Finding& found) { return found.properties.has_value(); };
    if (!cpu.limits && std::ranges::none_of(gpus, is_device)) fail("{}", cpu.problem);
    json_ ? print_json(cpu, gpus) : print_text(cpu, gpus);
    return 0;
  }

 private:
  void print_json(const Measured& measured, const std::vector<Finding>& gpus) const {
    const Topology& cpu = topology();
    Json report{
        {"cpu", cpu.cpu},
        {"cores", cpu.cores},
        {"l2_bytes", cpu.l2_bytes},
        {"l3_bytes", cpu.l3_bytes},
        {"tiers", tiers_},
        {"memory_bytes", memory_.total},
        {"available_bytes", memory_.available},
        {"threads", thread_count(threads_)},
    };
    add_figures(report, measured);
    report["gpus"] = Json::array();
    report["unusable"] = Json::object();
    for (const Finding& found : gpus) {
      if (!found.properties) {
        report["unusable"][found.label] = found.measured.problem;
        continue;
      }
      Json entry{
          {"device", found.label},
          {"name", found.properties->name},
          {"memory_bytes", found.properties->memory},
          {"available_bytes", found.free_bytes},
          {"unified", found.properties->unified},
          {"software", found.properties->software},
      };
      add_figures(entry, found.measured);
      report["gpus"].push_back(std::move(entry));
    }
    fmt::println("{}", to_text(report, 2));
  }

  void print_text(const Measured& measured, const std::vector<Finding>& gpus) const {
    const Topology& cpu = topology();
    fmt::println("CPU      {}, {} usable cores", cpu.cpu, cpu.cores);
    fmt::println("Caches   {} of L2 a core, {} of L3", format_bytes(cpu.l2_bytes), format_bytes(cpu.l3_bytes));
    fmt::println("Kernels  {}", fmt::join(tiers_, ", then "));
    fmt::println("Memory   {} free of {}", format_bytes(memory_.available), format_bytes(memory_.total));
    fmt::println("Limits   {}{}", figures_of(measured),
                 measured.limits ? fmt::format(", on {} threads", thread_count(threads_)) : "");
    for (const Finding& found : gpus) {
      if (found.properties) {
        fmt::println("{:8} {}, {} free of {}{}", found.label, found.properties->name, format_bytes(found.free_bytes),
                     format_bytes(found.properties->memory), found.properties->unified ? ", shared with the CPU" : "");
      }
      fmt::println("{:8} {}", found.properties ? "" : found.label, figures_of(found.measured));
    }
  }

  int threads_ = 0;
  bool json_ = false;
  SystemMemory memory_;
  std::vector<std::string> tiers_;
};

}  // namespace

std::unique_ptr<Verb> make_hardware() { return std::make_unique<Hardware>(); }

}  // namespace hone
