#include <fmt/core.h>

#include "backend/cpu/program.h"

namespace hone::cpu {
namespace {

std::string describe(const Part& part) {
  if (const auto* p = std::get_if<part::Matmul>(&part.what)) {
    return fmt::format("{}{}{}  [{}]", part.kernel->name(), p->bias.empty() ? "" : " + bias",
                       p->epilogue ? ", then " + p->epilogue->stage.name() : "", p->weight->name);
  }
  if (part.kernel) return part.kernel->name();
  if (const auto* p = std::get_if<part::Whole>(&part.what)) return fmt::format("node {}, as its reference", p->value);
  if (std::holds_alternative<part::Keep>(part.what)) return "keep the rows that need logits";
  return std::holds_alternative<part::Route>(part.what) ? "route" : "copy";
}

}  // namespace

std::string Program::explain() const {
  std::string text = fmt::format("Plan: {} launches on {}\n", plan_->launches.size(), cache_->compiler().tier().name);
  for (int index = 0; const Launch& launch : plan_->launches) {
    std::string label = std::to_string(index++);
    for (const Part& part : launch.parts) text += fmt::format("{:>5}  {}\n", std::exchange(label, ""), describe(part));
  }
  for (const auto& [name, compiled] : kernels_) {
    text += fmt::format("\n// {}, for a chunk\n{}", name,
                        compiled.kernel->instantiate(compiled.variants[Workload::chunk].settings));
  }
  return text;
}

}  // namespace hone::cpu
