#include <fmt/core.h>

#include "backend/cpu/program.h"
#include "base/overloaded.h"

namespace hone::cpu {
namespace {

std::string describe(const Part& part) {
  const std::string kernel = part.kernel ? part.kernel->name() : "";
  return std::visit(Overloaded{
                        [&](const part::Whole& p) {
                          return part.kernel ? kernel : fmt::format("node {}, as its reference", p.value);
                        },
                        [](const part::Keep&) -> std::string { return "keep the rows that need logits"; },
                        [](const part::Copy&) -> std::string { return "copy"; },
                        [](const part::Route&) -> std::string { return "route"; },
                        [&](const part::Rows&) { return std::string(kernel); },
                        [&](const part::Matmul& p) {
                          return fmt::format("{}{}{}  [{}]", kernel, p.bias.empty() ? "" : " + bias",
                                             p.epilogue ? ", then " + p.epilogue->stage.name() : "", p.weight->name);
                        },
                    },
                    part.what);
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
