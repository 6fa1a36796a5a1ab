#include "backend/gpu/program.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/log.h"
#include "base/numbers.h"
#include "graph/maxima.h"

namespace hone::gpu {

namespace {

Options with_step(Options options, const TuningResults& results, const Graph& graph) {
  if (!options.step) options.step = options.tuning == Tuning::off ? GpuStepSettings() : results.read_gpu(graph).best;
  return options;
}

}  // namespace

Program::Program(std::shared_ptr<Device> device, const Graph& graph, Options options)
    : device_(std::move(device)),
      modules_(*device_),
      results_(modules_.identity()),
      options_(with_step(std::move(options), results_, graph)),
      pool_(shared_pool(options_.threads)),
      plans_(graph, device_->properties(), options_) {
  compile();
  compile_chains();
  if (options_.weights) load_host_nodes();
  lay_out_memory();
  weights_.emplace(*device_, plans_.constants.all());
  if (options_.weights) weights_->load(*device_, plans_.constants.all(), pool_);
  if (!plans_.cached.empty()) experts_ = std::make_unique<ExpertCache>(*device_, plans_, options_, pool_);
}

void Program::compile() {
  for (const Workload workload : kPlanned) {
    for (const bool head : {false, true}) {
      // A plan that no step is large enough for is left out.
      const int most = head ? options_.step_outputs : options_.step_tokens;
      if (workload > workload_of(most)) continue;
      for (const Stage& stage : plans_[workload].sections(head ? kHead : kUpload, head ? kHead : kBody)) {
        CompiledKernel* compiled = stage.kernel ? &kernels_[stage.kernel->name()] : nullptr;
        if (compiled != nullptr) compiled->stages.push_back(&stage);
        bound_[&stage] = {workload, compiled};
      }
    }
  }
  for (const Stage& stage : plans_[Workload::few].sections(kReplay, kReplay)) {
    const auto compiled = kernels_.find(stage.kernel->name());
    if (compiled == kernels_.end()) break;  // no step has room for a draft
    compiled->second.replays.push_back(&stage);
    bound_[&stage] = {Workload::few, &compiled->second};
  }
  std::vector<Code> codes;
  for (auto& [name, compiled] : kernels_) {
    const Kernel& kernel = compiled.kernel();
    compiled.settings = results_.best(kernel, options_.tuning)[kernel.target().workload];
    codes.push_back(kernel.code(compiled.settings));
  }
  const auto binaries = modules_.compile(codes, pool_);
  for (size_t i = 0; auto& [name, compiled] : kernels_) {
    modules_.require(*binaries[i], codes[i], name);
    use(compiled, compiled.settings, binaries[i++]);
  }
}

// A step of more tokens has longer launches, and gains too little. The tables keep their own launch, since any later
// one may read them early.
void Program::compile_chains() {
  if (!device_->properties().features.chains) return;
  const auto code_of = [&](const Stage& stage) {
    const auto bound = bound_.find(&stage);
    return bound != bound_.end() && bound->second.code ? &*bound->second.code : nullptr;
  };
  std::vector<Chain> chains;
  for (const Section section : {kBody, kHead}) {
    const std::span<const Stage> stages = plans_[Workload::one].sections(section, section);
    std::ranges::move(find_chains(stages, options_.step->chain, device_->properties(), code_of),
                      std::back_inserter(chains));
  }
  std::vector<Code> codes;
  std::ranges::transform(chains, std::back_inserter(codes), &Chain::code);
  for (size_t i = 0; auto& binary : modules_.compile(codes, pool_)) {
    modules_.require(*binary, codes[i], "chain");
    chains[i].binary = std::move(binary);
    chains_.emplace(chains[i].stages.data(), chains[i]);
    ++i;
  }
}

// Those that the options give to the host, and those that have no kernel here.
void Program::load_host_nodes() {
  std::optional<cpu::HostNodes> own;
  for (const auto& [stage, bound] : bound_) {
    const Value node = stage->host.index;
    if (stage->kernel || stage->host.kind != HostWork::Kind::node || host_nodes_.contains(node)) continue;
    const auto given = options_.host_nodes.find(plans_.decomposed.origins[node]);
    if (given != options_.host_nodes.end()) {
      host_nodes_[node] = given->second;
      continue;
    }
    if (!own) {
      logger().info("the CPU computes some of the model's operators, which {} has no kernels for",
                    device_->properties().name);
      own = {{.threads = options_.threads, .tuning = options_.tuning},
             {std::max(options_.step_tokens, options_.step_outputs)}};
    }
    host_nodes_[node] = own->add(graph(), node);
  }
}

void Program::use(CompiledKernel& compiled, const Settings& settings, std::shared_ptr<Binary> binary) {
  chains_.clear();
  compiled.settings = settings;
  compiled.binary = std::move(binary);
  for (const Stage* stage : compiled.replays) bound_.at(stage).code = stage->kernel->code(settings);
  for (const Stage* stage : compiled.stages) bound_.at(stage).code = stage->kernel->code(settings);
  choose_split_policies();
}

// Layers whose KV caches differ in type read one table of splits, so a split has no more tokens than any of them takes.
void Program::choose_split_policies() {
  split_policies_ = {};
  for (const auto& [name, compiled] : kernels_) {
    for (const Stage* stage : compiled.stages) {
      const Bound& bound = bound_.at(stage);
      if (!bound.code || bound.code->split_policy.tokens == 0) continue;
      const SplitPolicy& own = bound.code->split_policy;
      SplitPolicy& chosen = split_policies_[bound.workload][own.window > 0 ? 1 : 0];
      const double page_load = std::max(own.page_load, chosen.page_load);
      if (chosen.tokens == 0 || own.tokens < chosen.tokens) chosen = own;
      chosen.page_load = page_load;
      chosen.pass_pages =
          static_cast<int>(1 / std::max({page_load, chosen.tokens * chosen.token_load, 1.0 / (1 << 30)}));
    }
  }
}

void Program::lay_out_memory() {
  size_t on_device = 0;
  for (int table = 0; table < kTables; ++table)
    table_at_[table] = std::exchange(on_device, on_device + table_bytes(table, options_));
  size_t on_host = on_device;
  const size_t kept = std::exchange(on_device, on_device + plans_.all.back().memory_bytes[kKept]);
  for (const Workload workload : kPlanned) {
    buffers_at_[workload] = {on_device, kept, on_host};
    on_device += plans_[workload].memory_bytes[kDevice];
    on_host += plans_[workload].memory_bytes[kHost];
  }
  counters_at_ = on_device;
  scratch_ = device_->allocate(on_device + 2 * Chain::kCounterBytes, Place::device);
  device_->zero(*scratch_, counters_at_, 2 * Chain::kCounterBytes);
  host_ = device_->allocate(on_host + abi::kPlaneSlack, Place::host);
}

void Program::clear() {
  device_->zero(*scratch_, 0, scratch_->size);
  std::memset(host_->host, 0, host_->size);
}

void Program::begin(std::span<const Chunk> chunks, const std::function<void(SplitPolicy&)>& alter) {
  inputs_.assign(
      chunks, graph(),
      {.step_tokens = options_.step_tokens, .step_outputs = options_.step_outputs, .step_drafts = kStepDrafts});
  const auto tokens = static_cast<int>(inputs_.tokens.size());
  const Workload workload = workload_of(tokens);
  SplitPolicies policies = split_policies_[workload];
  if (alter) std::ranges::for_each(policies, alter);
  tables_.fill(
      chunks, inputs_, policies,
      experts_ ? experts_->begin(tokens, static_cast<int>(inputs_.outputs.size())) : std::span<const Address>());
  for (int table = 0; table < kTables; ++table) {
    const auto count = static_cast<Count>(table);
    if (counts()[count] > table_capacity(count, options_)) fail("a step has more context than a GPU takes");
    std::ranges::copy(tables_.bytes(count), host_->host + table_at_[table]);
  }
  for (const Held& rows : plans_[workload].host_rows) fill_rows(graph()[rows.value], on_host(workload, rows.buffer));
}

void Program::begin_replay(std::span<const int> accepted) {
  tables_.fill_replay(accepted);
  const auto bytes = tables_.bytes(Count::sequences);
  if (!bytes.empty()) device_->upload(*scratch_, table_at_[static_cast<int>(Count::sequences)], bytes);
}

void Program::upload(const Tables& tables) {
  for (int table = 0; table < kTables; ++table) {
    const auto bytes = tables.bytes(static_cast<Count>(table));
    if (!bytes.empty()) device_->upload(*scratch_, table_at_[table], bytes);
  }
}

void Program::fill_rows(const Node& node, float* rows) {
  constexpr int kTaskRows = 64;
  const size_t stride = round_up(node.width, 4);
  const auto count = static_cast<int>(inputs_.tokens.size());
  pool().run(ceil_div(count, kTaskRows), [&](int task) {
    for (int i = task * kTaskRows; i < std::min(count, (task + 1) * kTaskRows); ++i)
      node.reference({.out = Out(rows + i * stride, node.width), .token = inputs_.tokens[i]});
  });
}

std::vector<const Stage*> Program::stages() const {
  std::vector<const Stage*> stages;
  const auto add = [&](std::span<const Stage> section) {
    for (const Stage& stage : section) stages.push_back(&stage);
  };
  if (counts()[Count::tokens] > 0) add(plans_[workload_of(counts()[Count::tokens])].sections(kUpload, kBody));
  if (counts()[Count::outputs] > 0) add(plans_[workload_of(counts()[Count::outputs])].sections(kHead, kHead));
  if (counts()[Count::tokens] == 0 && counts()[Count::sequences] > 0)
    add(plans_[Workload::few].sections(kReplay, kReplay));
  std::erase_if(stages, [this](const Stage* stage) { return is_idle(*stage); });
  return stages;
}

bool Program::is_idle(const Stage& stage) const {
  if (!stage.kernel) return stage.host.kind == HostWork::Kind::uploads && !experts_->uploads();
  return stage.kernel->target().rows == Count::drafts && counts()[Count::drafts] == 0;
}

std::pair<Memory*, size_t> Program::locate(Workload workload, plan::BufferId buffer) const {
  const plan::Buffer& found = plans_[workload].buffers[buffer];
  return {(found.memory == kHost ? host_ : scratch_).get(), buffers_at_[workload][found.memory] + found.offset};
}

float* Program::on_host(Workload workload, plan::BufferId buffer) const {
  return reinterpret_cast<float*>(host_->host + locate(workload, buffer).second);
}

uint64_t Program::resolve(Workload workload, Operand operand) const {
  switch (operand.kind) {
    case Operand::Kind::count:
      return counts()[static_cast<Count>(operand.index)];
    case Operand::Kind::table:
      return scratch_->address + table_at_[operand.index] + operand.offset;
    case Operand::Kind::host_table:
      return host_->address + table_at_[operand.index];
    case Operand::Kind::constant:
      return weights_->address(operand.index);
    case Operand::Kind::buffer: {
      const auto [memory, offset] = locate(workload, static_cast<plan::BufferId>(operand.index));
      return memory->address + offset;
    }
    default:
      return operand.index;
  }
}

Program::Works Program::works_of(std::span<const Stage* const> stages) const {
  Works works;
  while (!stages.empty()) {
    const auto together = stages.first(stages.size() > 1 && stages[1]->follows ? 2 : 1);
    stages = stages.subspan(together.size());
    const std::optional<Code>& code = bound_.at(together[0]).code;
    if (!code || (code->split_policy.tokens == 0 && !code->merges)) {
      works.emplace_back(together[0], code ? work(*together[0], nullptr) : Work{});
      continue;
    }
    for (const Pass& pass : tables_.shape().passes[code->split_policy.window > 0 ? 1 : 0]) {
      for (const Stage* stage : together) works.emplace_back(stage, work(*stage, &pass));
    }
  }
  return works;
}

void Program::add(Submissions& submissions, const Stage& stage, const Work& work) const {
  if (stage.kernel) return submissions.add(work);
  if (stage.host.kind == HostWork::Kind::uploads)
    return submissions.add([this, &stage] { experts_->upload(stage.host.index); });
  // A whole node may take the CPU longer for a prompt than a watchdog lets the device wait.
  const auto compute = [this, &stage] { compute_on_host(stage); };
  const bool brief = stage.host.kind == HostWork::Kind::misses || counts()[Count::tokens] <= kFewTokens;
  brief ? submissions.hand_over(compute) : submissions.add(compute);
}

Submissions Program::prepare(std::span<const Stage* const> stages, const std::function<void(Work&)>& alter) const {
  Submissions all(*device_);
  for (auto& [stage, work] : works_of(stages)) {
    if (alter && stage->kernel) alter(work);
    add(all, *stage, work);
  }
  return all;
}

Submissions Program::prepare_step() const {
  Submissions all(*device_);
  const Works works = works_of(stages());
  size_t chained = 0;
  for (std::span rest = works; !rest.empty();) {
    const auto chain = chains_.find(rest[0].first);
    if (chain != chains_.end() && chain->second.runs(rest)) {
      chain->second.add_to(all, rest, scratch_->address + counters_at_ + chained++ % 2 * Chain::kCounterBytes);
      rest = rest.subspan(chain->second.stages.size());
    } else {
      add(all, *rest[0].first, rest[0].second);
      rest = rest.subspan(1);
    }
  }
  return all;
}

Work Program::work(const Stage& stage, const Pass* pass) const {
  const Bound& bound = bound_.at(&stage);
  Work work{.module = bound.compiled->binary->module.get(),
            .code = &*bound.code,
            .counts = counts(),
            .awaits_host = stage.awaits_host};
  for (const Operand operand : bound.code->arguments) work.arguments.push_back(resolve(bound.workload, operand));
  if (pass != nullptr) {
    work.counts[Count::tokens] = pass->tokens;
    work.counts[Count::splits] = work.counts[Count::window_splits] = pass->splits;
    work.first_y = stage.follows ? pass->first_token : pass->first_split;
  }
  const Cost cost = stage.kernel->cost(work.counts[stage.kernel->target().rows], 0);
  work.load = pass != nullptr && !stage.follows ? pass->load : load_of(cost, device_->properties());
  return work;
}

void Program::compute_on_host(const Stage& stage) const {
  const auto rows = [&](plan::BufferId buffer) { return on_host(bound_.at(&stage).workload, buffer); };
  const int tokens = counts()[stage.section == kHead ? Count::outputs : Count::tokens];
  std::vector<const float*> inputs(stage.reads.size());
  std::ranges::transform(stage.reads, inputs.begin(), rows);
  if (stage.host.kind == HostWork::Kind::node)
    return host_nodes_.at(stage.host.index)(tokens, inputs, rows(stage.writes[0]));
  experts_->compute_misses(stage.host.index, tokens, reinterpret_cast<const ChoiceRecord*>(inputs[1]),
                           reinterpret_cast<const std::byte*>(inputs[0]), rows(stage.writes[0]));
}

std::vector<float> Program::download(const Stage& stage, const Held& held, int first, int count) const {
  const int width = graph()[held.value].width;
  const size_t stride = row_bytes(held.form, width);
  std::vector<std::byte> bytes(count * stride);
  const auto [memory, offset] = locate(bound_.at(&stage).workload, held.buffer);
  if (count > 0) device_->download(*memory, offset + stride * first, bytes);
  const Type type = held.form == Form::floats ? Type::f32 : held.form == Form::halves ? Type::f16 : Type::bf16;
  std::vector<float> rows(size_t{1} * count * width);
  for (size_t row = 0; std::cmp_less(row, count); ++row)
    dequantize(type, &bytes[row * stride], std::span(rows).subspan(row * width, width));
  return rows;
}

float* Program::logits() const {
  const Workload workload = workload_of(counts()[Count::outputs]);
  return on_host(workload, plans_[workload].logits);
}

std::span<float> Program::maxima(int output) const {
  const Workload workload = workload_of(counts()[Count::outputs]);
  if (plans_[workload].maxima == plan::kNoBuffer) return {};
  const auto runs = ceil_div<size_t>(graph().nodes().back().width, kRunLogits);
  return {on_host(workload, plans_[workload].maxima) + output * round_up<size_t>(runs, 4), runs};
}

std::span<const float> Program::hidden(int output) const {
  const Workload workload = workload_of(counts()[Count::outputs]);
  if (plans_[workload].hidden == plan::kNoBuffer) return {};
  const size_t width = graph()[*graph().hidden()].width;
  return {on_host(workload, plans_[workload].hidden) + output * round_up<size_t>(width, 4), width};
}

std::string Program::explain() const {
  constexpr std::array kHostWork{"node {}, on the CPU", "missed experts of cached layer {}, on the CPU",
                                 "uploads of cached layer {}"};
  std::string text;
  for (const Workload workload : kPlanned) {
    const std::span<const Stage> stages = plans_[workload].sections(kUpload, kHead);
    text += fmt::format("Plan for {}: {} stages on {}\n", name_of(workload), stages.size(), device_->properties().name);
    for (const Stage& stage : stages)
      text += fmt::format(
          "  {}\n", stage.kernel
                        ? stage.kernel->name()
                        : fmt::format(fmt::runtime(kHostWork[static_cast<int>(stage.host.kind)]), stage.host.index));
  }
  for (const auto& [name, compiled] : kernels_)
    text += fmt::format("\n// {}\n{}", name, compiled.kernel().code(compiled.settings).text(device_->properties()));
  return text;
}

}  // namespace hone::gpu
