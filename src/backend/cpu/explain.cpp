#include <fmt/ranges.h>

#include "backend/cpu/program.h"
#include "base/overloaded.h"

namespace hone::cpu {
namespace {

std::string remark(const Part& part) {
  return std::visit(Overloaded{
                        [](const part::Embedding&) -> std::string { return "embed"; },
                        [](const part::Input&) -> std::string { return "input"; },
                        [](const part::RopeTable&) -> std::string { return "angles"; },
                        [](const part::Keep&) -> std::string { return "keep the rows that need logits"; },
                        [](const part::Copy&) -> std::string { return "copy"; },
                        [](const part::Route&) -> std::string { return "route"; },
                        [&](const part::Matmul& matmul) {
                          const auto reads = [&](part::Matmul::Reads slot) { return part.reads[slot] != kNoBuffer; };
                          return fmt::format("{}{}{}  [{}]", !matmul.bias.empty() ? " + bias" : "",
                                             reads(part::Matmul::scale_logits) ? " * sigmoid" : "",
                                             reads(part::Matmul::residual) ? " + residual" : "", matmul.weight->name);
                        },
                        [](const auto&) { return std::string(); },
                    },
                    part.what);
}

}  // namespace

std::string Program::explain() const {
  std::string text = fmt::format("Plan: {} launches on {}\n", plan_.launches.size(), cache_->compiler().tier().name);
  for (size_t index = 0; index < plan_.launches.size(); ++index) {
    std::string label = std::to_string(index);
    for (const Part& part : plan_.launches[index]) {
      const Compiled* found = compiled(part);
      text += fmt::format("{:>5}  {}{}\n", std::exchange(label, ""), found != nullptr ? found->kernel->name() : "",
                          remark(part));
    }
  }
  for (const auto& [name, compiled] : kernels_) {
    text += fmt::format("\n// {}, for a chunk\n{}", name,
                        compiled.kernel->instantiate(compiled.variants[Workload::chunk].settings));
  }
  return text;
}

}  // namespace hone::cpu
