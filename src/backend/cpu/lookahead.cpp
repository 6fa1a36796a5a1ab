#include "backend/cpu/lookahead.h"

#include <map>
#include <memory>

#include "backend/cpu/kernels/workbench.h"

namespace hone::cpu {
namespace {

struct Router {
  const op::Moe* layer;
  const Part* part;  // the matmul that gives its logits
  size_t matmul_launch;
  size_t route_launch;

  [[nodiscard]] const part::Matmul& matmul() const { return std::get<part::Matmul>(part->what); }
};

std::vector<Router> find_routers(const Plan& plan) {
  std::vector<Router> routers;
  std::map<BufferId, std::pair<const Part*, size_t>> matmuls;  // by what they write, with their launches
  for (size_t index = 0; index < plan.launches.size(); ++index) {
    for (const Part& part : plan.launches[index].parts) {
      if (std::holds_alternative<part::Matmul>(part.what)) matmuls[part.writes[0]] = {&part, index};
      const auto* route = std::get_if<part::Route>(&part.what);
      if (route == nullptr || !matmuls.contains(part.reads[0])) continue;
      const auto [matmul, launch] = matmuls[part.reads[0]];
      routers.push_back({route->op, matmul, launch, index});
    }
  }
  return routers;
}

// A larger step reads most experts anyway, and rows without logits may never reach the next layer.
bool decoding(const Step& step) { return step.rows <= kFewTokens && std::ssize(step.inputs.outputs) == step.rows; }

}  // namespace

void add_lookahead(const Program& program, const Weights& weights, Calls& calls) {
  const std::vector<Router> routers = find_routers(program.plan());
  for (size_t i = 1; i < routers.size(); ++i) {
    const Router& now = routers[i - 1];
    const Router& next = routers[i];
    const MatmulSpec& spec = next.matmul().spec;
    if (spec.type != now.matmul().spec.type || spec.columns != now.matmul().spec.columns) continue;

    const auto logits = std::make_shared<Table>(Table::floats(kFewTokens, spec.rows));
    const abi::MatmulArguments call{
        .weights = weights.find(next.matmul().weight), .group_count = 1, .output = logits->rows()};
    calls.launches[now.matmul_launch].emplace_back([call = call, all = abi::MatmulGroup{},
                                                    input = now.part->reads[part::Matmul::input],
                                                    &compiled = *program.compiled(*next.part)](Step& step) mutable {
      if (!decoding(step)) return;
      all.count = step.rows;
      call.groups = &all;
      call.input = step.buffer(input);
      const auto& kernel = static_cast<const MatmulKernel&>(*compiled.kernel);
      step.works.push_back(kernel.work(compiled.variants[workload_of(step.rows)], call, step.team.threads()));
    });
    calls.launches[now.route_launch].emplace_back([logits, &layer = *next.layer](Step& step) {
      if (!decoding(step)) return;
      step.next_routing.route(layer, logits->rows(), step.rows, step.team);
      step.experts->prefetch(layer, step.next_routing.groups);
    });
  }
}

}  // namespace hone::cpu
