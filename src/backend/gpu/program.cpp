#include "backend/gpu/program.h"

#include <algorithm>
#include <cstring>

#include "backend/gpu/kernels/watchdog.h"
#include "base/fail.h"
#include "base/numbers.h"
#include "graph/maxima.h"
#include "graph/reference.h"

namespace hone::gpu {
namespace {

size_t table_bytes(int table, const Options& options) {
  return round_up<size_t>(size_t{1} * table_capacity(static_cast<Count>(table), options) * kRecordBytes[table], 256);
}

int count_tokens(std::span<const Chunk> chunks) {
  size_t tokens = 0;
  for (const Chunk& chunk : chunks) tokens += chunk.tokens.size();
  return static_cast<int>(tokens);
}

}  // namespace

Plans::Plans(const Graph& graph, const Properties& device, const Options& options) {
  for (const Workload workload : kPlanned)
    arrange(all.emplace_back(fuse(graph, {&device, workload}, options, constants)));
}

size_t Plans::device_bytes(const Options& options) const {
  size_t bytes = all.back().kept_bytes;
  for (int table = 0; table < kTables; ++table) bytes += table_bytes(table, options);
  for (const Plan& plan : all) bytes += plan.device_bytes;
  return bytes;
}

Program::Program(std::shared_ptr<Device> device, Graph graph, Options options)
    : device_(std::move(device)),
      graph_(std::move(graph)),
      options_(std::move(options)),
      pool_(shared_pool(options_.threads)),
      plans_(graph_, device_->properties(), options_),
      modules_(*device_),
      results_(modules_.identity()) {
  compile();
  lay_out_memory();
  weights_.emplace(*device_, plans_.constants.all(), pool_);
}

void Program::compile() {
  for (const Workload workload : kPlanned) {
    for (const Count rows : {Count::tokens, Count::outputs}) {
      // A plan that no step is large enough for is left out.
      const int most = rows == Count::tokens ? options_.step_tokens : options_.step_outputs;
      if (workload > workload_of(most)) continue;
      for (const Stage& stage : rows == Count::tokens ? plans_[workload].body : plans_[workload].head) {
        CompiledKernel* compiled = stage.kernel ? &kernels_[stage.kernel->name()] : nullptr;
        if (compiled != nullptr) compiled->stages.push_back(&stage);
        bound_[&stage] = {workload, rows, compiled};
      }
    }
  }
  for (const Stage& stage : plans_[Workload::few].replay) {
    const auto compiled = kernels_.find(stage.kernel->name());
    if (compiled == kernels_.end()) break;  // no step has room for a draft
    compiled->second.replays.push_back(&stage);
    bound_[&stage] = {Workload::few, Count::tokens, &compiled->second};
  }
  std::vector<Code> codes;
  for (auto& [name, compiled] : kernels_) {
    const Kernel& kernel = compiled.kernel();
    const Configuration best =
        options_.tuning == Tuning::off ? default_configuration(kernel) : results_.read(kernel).best;
    compiled.settings = best[kernel.target().workload];
    codes.push_back(kernel.code(compiled.settings));
  }
  const auto binaries = modules_.compile(codes, pool_);
  for (size_t i = 0; auto& [name, compiled] : kernels_) {
    modules_.require(*binaries[i], codes[i], name);
    use(compiled, compiled.settings, binaries[i++]);
  }
}

void Program::use(CompiledKernel& compiled, const Settings& settings, std::shared_ptr<Binary> binary) {
  compiled.settings = settings;
  compiled.binary = std::move(binary);
  for (const Stage* stage : compiled.replays) bound_.at(stage).code = stage->kernel->code(settings);
  for (const Stage* stage : compiled.stages) bound_.at(stage).code = stage->kernel->code(settings);
  choose_split_policies();
}

// Layers whose caches differ in type read one table of splits, so a split has no more tokens than any of them takes.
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
  const size_t kept = std::exchange(on_device, on_device + plans_.all.back().kept_bytes);
  for (const Workload workload : kPlanned) {
    buffers_at_[workload] = {on_device, on_host, kept};
    on_device += plans_[workload].device_bytes;
    on_host += plans_[workload].host_bytes;
  }
  scratch_ = device_->allocate(on_device, Place::device);
  host_ = device_->allocate(on_host, Place::host);
}

void Program::clear() {
  device_->zero(*scratch_, 0, scratch_->size);
  std::memset(host_->host, 0, host_->size);
}

void Program::begin(std::span<const Chunk> chunks) {
  begin(chunks, split_policies_[workload_of(count_tokens(chunks))]);
}

void Program::begin(std::span<const Chunk> chunks, const SplitPolicies& policies) {
  for (const Chunk& chunk : chunks) graph_.check_tokens(chunk.tokens);
  const int tokens = count_tokens(chunks);
  if (tokens > options_.step_tokens) fail("a step of {} tokens is past the limit of {}", tokens, options_.step_tokens);
  const Workload workload = workload_of(tokens);
  tables_.fill(chunks, policies);
  for (int table = 0; table < kTables; ++table) {
    const auto count = static_cast<Count>(table);
    if (counts()[count] > table_capacity(count, options_))
      fail("a step has more outputs, drafts or context than a GPU takes");
    std::ranges::copy(tables_.bytes(count), host_->host + table_at_[table]);
  }
  for (const auto& [value, buffer] : plans_[workload].host_rows)
    fill_rows(graph_[value], chunks, on_host(workload, buffer));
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

void Program::fill_rows(const Node& node, std::span<const Chunk> chunks, float* rows) {
  constexpr int kTaskRows = 64;
  const size_t stride = round_up(node.width, 4);
  for (const Chunk& chunk : chunks) {
    const auto count = static_cast<int>(chunk.tokens.size());
    pool_.run(ceil_div(count, kTaskRows), [&](int task) {
      for (int i = task * kTaskRows; i < std::min(count, (task + 1) * kTaskRows); ++i) {
        const std::span row(rows + i * stride, node.width);
        if (const auto* angles = std::get_if<op::RopeTable>(&node.op)) {
          reference::angles(*angles, chunk.position + i, row);
        } else if (const auto* embed = std::get_if<op::Embedding>(&node.op)) {
          embed->read(chunk.tokens[i], row);
        } else {
          std::copy_n(chunk.rows + size_t{1} * i * node.width, node.width, row.begin());
        }
      }
    });
    rows += count * stride;
  }
}

std::vector<const Stage*> Program::stages() const {
  std::vector<const Stage*> stages;
  const auto add = [&](const std::vector<Stage>& section) {
    for (const Stage& stage : section) {
      const bool idle = stage.kernel && stage.kernel->target().rows == Count::drafts && counts()[Count::drafts] == 0;
      if (!idle) stages.push_back(&stage);
    }
  };
  if (counts()[Count::tokens] > 0) add(plans_[workload_of(counts()[Count::tokens])].body);
  if (counts()[Count::outputs] > 0) add(plans_[workload_of(counts()[Count::outputs])].head);
  if (counts()[Count::tokens] == 0 && counts()[Count::sequences] > 0) add(plans_[Workload::few].replay);
  return stages;
}

std::pair<Memory*, size_t> Program::locate(Workload workload, Operand buffer) const {
  const Buffer& found = plans_[workload].buffers[buffer.index];
  return {(found.home == Buffer::Home::host ? host_ : scratch_).get(),
          buffers_at_[workload][static_cast<int>(found.home)] + found.offset};
}

float* Program::on_host(Workload workload, Operand buffer) const {
  return reinterpret_cast<float*>(host_->host + locate(workload, buffer).second);
}

uint64_t Program::resolve(Workload workload, Operand operand) const {
  switch (operand.kind) {
    case Operand::Kind::count:
      return counts()[static_cast<Count>(operand.index)];
    case Operand::Kind::table:
      return scratch_->address + table_at_[operand.index];
    case Operand::Kind::host_table:
      return host_->address + table_at_[operand.index];
    case Operand::Kind::constant:
      return weights_->address(operand.index);
    case Operand::Kind::buffer: {
      const auto [memory, offset] = locate(workload, operand);
      return memory->address + offset;
    }
    default:
      return operand.index;
  }
}

std::vector<Work> Program::work(std::span<const Stage* const> stages) const {
  std::vector<Work> all;
  while (!stages.empty()) {
    const Code& code = *bound_.at(stages[0]).code;
    const auto together = stages.first(stages.size() > 1 && stages[1]->merges ? 2 : 1);
    stages = stages.subspan(together.size());
    if (code.split_policy.tokens == 0 && !code.merges) {
      all.push_back(work(*together[0], nullptr));
      continue;
    }
    for (const Pass& pass : tables_.shape().passes[code.split_policy.window > 0 ? 1 : 0]) {
      for (const Stage* stage : together) all.push_back(work(*stage, &pass));
    }
  }
  return all;
}

Work Program::work(const Stage& stage, const Pass* pass) const {
  const Bound& bound = bound_.at(&stage);
  Work work{.module = bound.compiled->binary->module.get(), .code = &*bound.code, .counts = counts()};
  for (const Operand operand : bound.code->arguments) work.arguments.push_back(resolve(bound.workload, operand));
  if (pass != nullptr) {
    work.counts[Count::tokens] = pass->tokens;
    work.counts[Count::splits] = work.counts[Count::window_splits] = pass->splits;
    work.first_y = stage.merges ? pass->first_token : pass->first_split;
  }
  const Cost cost = stage.kernel->cost(work.counts[stage.kernel->target().rows], 0);
  work.load = pass != nullptr && !stage.merges ? pass->load : load_of(cost, device_->properties());
  return work;
}

void Program::compute_on_host(const Stage& stage) const {
  const Bound& bound = bound_.at(&stage);
  const auto rows = [&](Operand buffer) { return on_host(bound.workload, buffer); };
  std::vector<const float*> inputs(stage.reads.size());
  std::ranges::transform(stage.reads, inputs.begin(), rows);
  options_.host_nodes.at(stage.host_node)(counts()[bound.rows], inputs, rows(stage.writes[0]));
}

std::vector<float> Program::download(const Stage& stage, const Held& held, int first, int count) const {
  const auto stride = round_up<size_t>(graph_[held.value].width, 4);
  std::vector<float> rows(count * stride);
  const auto [memory, offset] = locate(bound_.at(&stage).workload, held.buffer);
  if (count > 0)
    device_->download(*memory, offset + sizeof(float) * stride * first, std::as_writable_bytes(std::span(rows)));
  return rows;
}

float* Program::logits() const {
  const Workload workload = workload_of(counts()[Count::outputs]);
  return on_host(workload, plans_[workload].logits);
}

std::span<float> Program::maxima(int output) const {
  const Workload workload = workload_of(counts()[Count::outputs]);
  if (!plans_[workload].maxima) return {};
  const auto runs = ceil_div<size_t>(graph_.nodes().back().width, kRunLogits);
  return {on_host(workload, plans_[workload].maxima) + output * round_up<size_t>(runs, 4), runs};
}

std::string Program::explain() const {
  std::string text;
  for (const Workload workload : kPlanned) {
    const Plan& plan = plans_[workload];
    text += fmt::format("Plan for {}: {} launches on {}\n", name_of(workload), plan.body.size() + plan.head.size(),
                        device_->properties().name);
    for (const auto* section : {&plan.body, &plan.head}) {
      for (const Stage& stage : *section)
        text += fmt::format("  {}\n", stage.kernel ? stage.kernel->name() : "experts, on the CPU");
    }
  }
  for (const auto& [name, compiled] : kernels_)
    text += fmt::format("\n// {}\n{}", name, compiled.kernel().code(compiled.settings).text(device_->properties()));
  return text;
}

}  // namespace hone::gpu
