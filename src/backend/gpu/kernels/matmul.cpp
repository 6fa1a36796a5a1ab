#include "backend/gpu/kernels/matmul.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "backend/gpu/kernels/packing.h"
#include "base/numbers.h"

namespace hone::gpu {

void Router::describe(Code& code, const std::string& field) const {
  code.set(field + ".experts", experts->up.count);
  code.set(field + ".renormalize", experts->renormalize);
  code.pass(field + ".logits", logits);
  code.pass_if(field + ".scaled", field + ".scales", scales);
}

std::string MatmulKernel::description() const {
  std::vector<std::string> names;
  for (const MatmulSpec& part : parts_) {
    const std::string experts = part.routing == MatmulSpec::Routing::dense ? "" : fmt::format("{}x", part.used());
    names.push_back(fmt::format("{} {}{}x{}{}", type_info(part.weight->type).name, experts, part.weight->rows,
                                part.weight->columns, part.gate_matrix ? " gated" : ""));
  }
  return fmt::to_string(fmt::join(names, ", "));
}

Cost MatmulKernel::cost(int tokens, int /*depth*/) const {
  Cost cost;
  for (const MatmulSpec& part : parts_) {
    const Matrix& weight = *part.weight;
    const double fraction_read = 1 - std::pow(1 - 1.0 * part.used() / weight.count, tokens);
    cost.bytes += part.sides() * fraction_read * static_cast<double>(weight.bytes());
    cost.integer_macs += tokens * part.token_macs();
  }
  return cost;
}

void MatmulKernel::describe(Code& code, const MatmulSpec& spec, double part_of_rows) const {
  code.weigh(std::min(part_of_rows, 1.0) * spec.token_macs() / cost(1, 0).integer_macs);
  describe_weights(code, "matmul.weights", *spec.weight);
  code.pass("matmul.matrix", spec.matrix);
  code.pass_if("matmul.gated", "matmul.gate_matrix", spec.gate_matrix);
  code.pass_if("matmul.biased", "matmul.bias", spec.bias);
  code.pass_if("matmul.gate_biased", "matmul.gate_bias", spec.gate_bias);
  spec.epilogue.describe(code, "matmul.epilogue");
  code.pass_result("matmul.result", spec.result);
  if (target().workload == Workload::one) {
    code.set("matmul.tokens", 1);
  } else {
    code.pass("matmul.tokens", Operand::count(target().rows), "int");
  }
  code.set("matmul.routing", static_cast<int>(spec.routing));
  code.set("matmul.used", spec.used());
}

Cost RouteKernel::cost(int tokens, int /*depth*/) const {
  return {.bytes = tokens * (8.0 * spec_.used() + 4.0 * (lists_ ? spec_.used() : spec_.weight->count))};
}

Code RouteKernel::code(const Settings& /*settings*/) const {
  const int experts = spec_.weight->count;
  Code code("router.h", std::min(lists_ ? 1024 : 128, device().most_threads));
  code.define("USED", spec_.used());
  code.define("EXPERTS_EACH", ceil_div(experts, device().lanes));
  if (lists_) {
    code.call("Group", "group", experts);
    code.pass("choices", spec_.choices);
    code.set("capacity", spec_.list_capacity);
    code.pass_result("lists", spec_.lists);
  } else {
    code.call("Route", "route", 1, target().each(code.threads / device().lanes));
    spec_.router.describe(code, "router");
    code.pass_result("choices", spec_.choices);
  }
  code.pass("tokens", Operand::count(target().rows), "int");
  return code;
}

}  // namespace hone::gpu
