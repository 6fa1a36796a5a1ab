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
  code.pass_if(field + ".sigmoids", field + ".bias", bias);
  code.set(field + ".groups", experts->sigmoids.groups);
  code.set(field + ".groups_used", experts->sigmoids.groups_used);
}

std::string MatmulKernel::description() const {
  std::vector<std::string> names;
  for (const MatmulSpec& part : parts_) {
    const std::string experts = part.weight->count == 1 ? "" : fmt::format("{}x", part.heads() * part.used());
    names.push_back(fmt::format("{} {}{}x{}{}", type_info(part.weight->type).name, experts, part.weight->rows,
                                part.weight->columns, part.gate_matrix ? " gated" : ""));
  }
  return fmt::to_string(fmt::join(names, ", "));
}

Cost MatmulKernel::cost(int tokens, int /*depth*/) const {
  Cost cost;
  for (const MatmulSpec& part : parts_) {
    const Matrix& weight = *part.weight;
    const double fraction_read = 1 - std::pow(1 - 1.0 * part.heads() * part.used() / weight.count, tokens);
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
  code.pass_if("matmul.scaled", "matmul.scales", spec.scales);
  code.pass_if("matmul.gate_scaled", "matmul.gate_scales", spec.gate_scales);
  code.set("matmul.batched", spec.heads() > 1);
  spec.epilogue.describe(code, "matmul.epilogue");
  code.pass_result_rows("matmul.result", spec.result, spec.heads() * spec.result_width());
  if (target().workload == Workload::one) {
    code.set("matmul.tokens", 1);
  } else {
    code.pass("matmul.tokens", Operand::count(target().rows), "int");
  }
  code.set("matmul.routing", static_cast<int>(spec.routing));
  code.set("matmul.used", spec.used());
  code.pass("matmul.choices", spec.choices);
  code.pass_if("matmul.listed", "matmul.lists", spec.lists);
  code.set("matmul.capacity", spec.list_capacity);
  code.pass_if("matmul.cached", "matmul.places", spec.places);
}

double MatmulKernel::bytes_read(const MatmulSpec& spec, int tokens, int block_tokens) {
  const double bytes = spec.sides() * static_cast<double>(planes_of(*spec.weight).bytes);
  if (spec.heads() * spec.used() == spec.weight->count)
    return bytes * spec.weight->count * ceil_div(tokens, block_tokens);
  // An expert's tokens have a binomial distribution.
  const double chance = 1.0 * spec.used() / spec.weight->count;
  double passes = 0;
  double log_probability = tokens * std::log1p(-chance);
  for (int own = 1; own <= tokens; ++own) {
    log_probability += std::log((tokens - own + 1) * chance / (own * (1 - chance)));
    passes += std::exp(log_probability) * ceil_div(own, block_tokens);
  }
  return bytes * spec.weight->count * passes;
}

Traffic MatmulKernel::traffic_of(int tokens, Unit unit,
                                 const std::function<double(const MatmulSpec&)>& bytes_of) const {
  Traffic traffic{.unit = unit};
  for (const MatmulSpec& part : parts_) {
    traffic.weight_bytes += bytes_of(part);
    traffic.macs += tokens * part.token_macs();
    if (!part.places) continue;
    traffic.cached_weight_bytes += bytes_of(part);
    traffic.cached_macs += tokens * part.token_macs();
  }
  return traffic;
}

Cost RouteKernel::cost(int tokens, int /*depth*/) const {
  return {.bytes = tokens * (8.0 * spec_.used() + 4.0 * spec_.weight->count)};
}

Code RouteKernel::code(const Settings& /*settings*/) const {
  const int lanes = device().lanes;
  Code code("router.h", std::clamp(spec_.lists ? 512 : 128, lanes, device().most_threads));
  const int tokens = spec_.lists ? kFewTokens : code.threads / lanes;
  code.define("USED", spec_.used());
  code.define("EXPERTS_EACH", ceil_div(spec_.weight->count, lanes));
  code.reserve_shared(528 + 20 * tokens * spec_.used());
  code.call("Route", "route", 1, target().each(tokens));
  spec_.router.describe(code, "router");
  code.pass("tokens", Operand::count(target().rows), "int");
  code.set("block_tokens", tokens);
  code.pass_result("choices", spec_.choices);
  code.pass_if("cached", "places", spec_.places);
  if (host_choices_) {
    code.pass_result("host_choices", host_choices_);
    code.pass("bus_turns", Operand::number(spec_.bus_turns), "uint");
  }
  code.set("listing", static_cast<bool>(spec_.lists));
  if (spec_.lists) code.pass_result("lists", spec_.lists);
  return code;
}

Code GroupKernel::code(const Settings& /*settings*/) const {
  Code code("router.h", std::min(target().workload == Workload::chunk ? 1024 : 256, device().most_threads));
  code.define("USED", spec_.used());
  code.define("EXPERTS_EACH", 1);
  code.call("Group", "group", spec_.weight->count);
  code.pass("tokens", Operand::count(target().rows), "int");
  code.pass("choices", spec_.choices);
  code.set("capacity", spec_.list_capacity);
  code.pass_result("lists", spec_.lists);
  return code;
}

}  // namespace hone::gpu
