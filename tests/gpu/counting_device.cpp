#include "gpu/counting_device.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <sstream>

#include "backend/gpu/kernels/records.h"
#include "base/fail.h"
#include "graph/state_layout.h"

namespace hone::gpu {

// A call in a kernel's entry.
struct ParsedCall {
  int first = 0;
  int last = 0;
  std::string type;
  std::map<std::string, std::string> fields;  // and macros
};

namespace {

struct ParsedModule final : Module {
  std::vector<ParsedCall> calls;
  bool ranged = false;
};

struct HostMemory final : Memory {
  std::vector<std::byte> bytes;
};

struct KeptLaunches final : Recording {
  std::vector<Launch> launches;
};

}  // namespace

// The blocks of a launch that fall to one call.
class CountingDevice::Job {
 public:
  Job(const ParsedCall& call, const Launch& launch) : call_(call), launch_(launch) {
    const uint64_t origin = static_cast<const ParsedModule*>(launch.module)->ranged ? launch.arguments[0] : 0;
    const auto x = static_cast<int>(origin);
    first = {std::max(x, call.first) - call.first, static_cast<int>(origin >> 32)};
    last = {std::min(x + launch.blocks[0], call.last) - call.first, first[1] + launch.blocks[1]};
  }

  [[nodiscard]] const std::string& type() const { return call_.type; }
  int64_t operator[](const std::string& field) const {
    const auto found = call_.fields.find(field);
    if (found == call_.fields.end()) return 0;
    const std::string& text = found->second;
    const size_t argument = text.find("ARGUMENT(");
    if (argument != std::string::npos)
      return static_cast<int64_t>(launch_.arguments[std::stoi(text.substr(argument + 9))]);
    return text.starts_with("true") ? 1 : std::stoll(text);
  }
  // How many of `all` things the blocks along an axis take, at `each` a block.
  [[nodiscard]] double taken(int axis, int64_t each, int64_t all) const {
    return static_cast<double>(std::min(last[axis] * each, all) - std::min(first[axis] * each, all));
  }

  std::array<int, 2> first{};
  std::array<int, 2> last{};

 private:
  const ParsedCall& call_;
  const Launch& launch_;
};

std::unique_ptr<Module> CountingDevice::load(std::string_view image, int /*threads*/, int /*shared_bytes*/) {
  auto module = std::make_unique<ParsedModule>();
  std::map<std::string, std::string> macros;
  const size_t entry = image.rfind("\nBEGIN_KERNEL\n");
  std::istringstream head{std::string(image.substr(0, image.find("#line", 1)))};
  for (std::string word; head >> word;) {
    if (word == "#define" && head >> word) head >> macros[word];
  }
  std::istringstream body{std::string(image.substr(entry))};
  for (std::string line; std::getline(body, line);) {
    ParsedCall call{.fields = macros};
    if (line.starts_with("int block")) {
      module->ranged = line.find("ARGUMENT(0)") != std::string::npos;
    } else if (std::sscanf(line.c_str(), "if (block >= %d && block < %d)", &call.first, &call.last) == 2) {
      body >> call.type;
      module->calls.push_back(call);
    } else if (const size_t equals = line.find(" = "); line.starts_with("  job.")) {
      module->calls.back().fields[line.substr(6, equals - 6)] = line.substr(equals + 3);
    }
  }
  return module;
}

std::unique_ptr<Memory> CountingDevice::allocate(size_t bytes, Place place) {
  auto memory = std::make_unique<HostMemory>();
  memory->size = bytes;
  if (place == Place::host) {
    memory->bytes.resize(bytes);
    memory->host = memory->bytes.data();
    memory->address = reinterpret_cast<Address>(memory->host);
  } else {
    const std::scoped_lock lock(mutex_);
    memory->address = std::exchange(next_address_, next_address_ + (bytes / 256 + 1) * 256);
  }
  return memory;
}

void CountingDevice::upload(Memory& to, size_t offset, std::span<const std::byte> bytes) {
  const auto table = fetched_.find(to.address + offset);
  if (table != fetched_.end()) table->second.assign(bytes.begin(), bytes.end());
}

void CountingDevice::download(const Memory& from, size_t offset, std::span<std::byte> bytes) {
  std::memset(bytes.data(), 0, bytes.size());
  for (const auto& [address, held] : fetched_) {
    const size_t at = from.address + offset - address;
    if (at < held.size()) std::memcpy(bytes.data(), &held[at], std::min(bytes.size(), held.size() - at));
  }
}

void CountingDevice::run(std::span<const Launch> launches) {
  double flops = 0;
  for (const Launch& launch : launches) {
    if (std::ranges::min(launch.blocks) < 1 || std::ranges::max(launch.blocks) > 65535) fail("a grid is out of range");
    for (const ParsedCall& call : static_cast<const ParsedModule*>(launch.module)->calls) {
      if (const Job job(call, launch); job.first[0] < job.last[0]) flops += count(job);
    }
  }
  ++tally_.submissions;
  tally_.largest = std::max(tally_.largest, flops);
}

std::unique_ptr<Recording> CountingDevice::record(std::span<const Launch> launches) {
  auto recording = std::make_unique<KeptLaunches>();
  recording->launches.assign(launches.begin(), launches.end());
  return recording;
}

void CountingDevice::replay(const Recording& recording) {
  ++tally_.replays;
  run(static_cast<const KeptLaunches&>(recording).launches);
}

double CountingDevice::count(const Job& job) {
  for (const char* result : {"result", "result.rows", "matmul.result.rows"}) fetched_.erase(job[result]);
  if (job.type() == "Copy" && static_cast<Address>(job["from"]) < kFirstAddress) {
    const auto* from = reinterpret_cast<const std::byte*>(job["from"]);
    fetched_[job["to"]].assign(from, from + job["records"] * job["record_bytes"]);
  }
  if (job.type() == "Attention") return count_attention(job);
  if (job.type() == "Delta") {
    const auto* sequences = reinterpret_cast<const SequenceRecord*>(fetched_.at(job["sequences"]).data());
    double tokens = 0;
    for (int y = job.first[1]; y < job.last[1]; ++y) tokens += sequences[y].tokens;
    return 7 * tokens * static_cast<double>(job["value_heads"] * job["key_size"] * job["value_size"]);
  }
  if (job.type() != "Gemm" && job.type() != "Gemv") return 0;

  const int64_t sides = 1 + job["matmul.gated"];
  const int64_t rows = job["matmul.weights.rows"];
  const int64_t tokens = job["matmul.tokens"];
  const int64_t used = job["matmul.used"];
  double sums = 0;  // over all the columns
  if (job.type() == "Gemm") {
    // Any range of experts may have all the tokens.
    sums =
        job.taken(0, job["BLOCK_ROWS"], rows * sides) *
        (job["matmul.routing"] == 0 ? job.taken(1, job["BLOCK_TOKENS"], tokens) : static_cast<double>(tokens * used));
  } else if (job["matmul.listed"] != 0) {
    sums = job.taken(0, job["block_rows"], rows) *
           (job["experts"] > 0 ? static_cast<double>(tokens) : job.taken(1, 1, tokens)) *
           static_cast<double>(sides * used);
  } else {
    const int64_t side_by_side = job["matmul.routing"] == 1 ? used : 1;
    const int64_t each = sides * used / side_by_side;
    sums = job.taken(0, job["block_rows"], rows * side_by_side) * job.taken(1, job["tile"], tokens) *
           static_cast<double>(each);
  }
  const double flops = 2 * sums * static_cast<double>(job["matmul.weights.columns"]);
  tally_.matmuls += flops;
  return flops;
}

double CountingDevice::count_attention(const Job& job) {
  const auto* splits = reinterpret_cast<const SplitRecord*>(fetched_.at(job["splits"]).data());
  const auto window = static_cast<int>(job["cache.window"]);
  const int width = job.last[0] - job.first[0];
  double pairs = 0;  // of a query and a key
  for (const SplitRecord& split : std::span(splits + job.first[1], splits + job.last[1])) {
    if (split.tokens > 0) tally_.attention_blocks += width;
    for (int position = split.position; position < split.position + split.tokens; ++position) {
      const int start = std::max(split.first_page * kPageTokens, window_start(position, window));
      pairs += std::max(0, std::min(split.last_page * kPageTokens, position + 1) - start);
    }
  }
  const double flops = 4 * pairs * static_cast<double>(width * job["group"] * job["cache.head_size"]);
  ++tally_.attention_launches;
  tally_.attention += flops;
  return flops;
}

}  // namespace hone::gpu
