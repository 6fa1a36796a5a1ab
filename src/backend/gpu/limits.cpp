#include <cstring>

#include "backend/gpu/kernels/matmul.h"
#include "backend/gpu/load.h"
#include "backend/gpu/modules.h"
#include "backend/gpu/submissions.h"
#include "base/folders.h"
#include "base/numbers.h"
#include "tune/race.h"

namespace hone::gpu {
namespace {

double measure_bus(Device& device, Memory& to) {
  const size_t bytes = std::min(to.size, 256 * kMiB);
  const auto from = device.allocate(bytes, Place::host);
  std::memset(from->host, 0, bytes);
  double best = 0;
  for (int attempt = 0; attempt < 4; ++attempt)
    best = std::max(
        best, static_cast<double>(bytes) / seconds_of([&] { device.copy_all({{{&to, 0, from.get(), 0, bytes}}}); }));
  return best;
}

// The best rates of a real matmul: of 8-bit weights for one token and for a chunk, and of floats for a few tokens.
Limits measure(Device& device, Modules& modules) {
  const Properties& properties = device.properties();
  const int side = properties.software ? 256 : 4096;
  const size_t bytes = std::min(size_t{32} * side * side, device.free_bytes() / 2) / 256 * 256;
  const auto memory = device.allocate(bytes + 16 * kMiB, Place::device);
  device.zero(*memory, 0, memory->size);
  ThreadPool pool(1);

  const auto rate = [&](Type type, int rows, int tokens, double Cost::* of) {
    const Matrix weight{"", type, std::min(rows, static_cast<int>(bytes / type_info(type).bytes(side) * 7 / 8)), side};
    const Target target{&properties, workload_of(tokens)};
    const auto at = [&](size_t offset) { return Operand::number(memory->address + offset); };
    MatmulSpec spec{.weight = &weight, .matrix = at(0), .x = at(bytes), .result = at(bytes + 8 * kMiB)};
    spec.x.form = GemmKernel::input_form(target, weight, 0);
    spec.result.form = Form::halves;
    const GemmKernel gemm(target, spec);
    const GemvKernel gemv(target, spec);
    const Kernel& kernel = GemmKernel::serves(target, weight) ? static_cast<const Kernel&>(gemm) : gemv;
    const Code code = kernel.default_code();
    const auto binary = modules.compile({&code, 1}, pool)[0];
    modules.require(*binary, code, kernel.name());

    Work work{.module = binary->module.get(), .code = &code, .load = load_of(kernel.cost(tokens, 0), properties)};
    work.counts[Count::tokens] = tokens;
    for (const Operand operand : code.arguments)
      work.arguments.push_back(operand.kind == Operand::Kind::count ? tokens : operand.index);
    const int repeats = properties.software ? 1 : 8;
    Submissions submissions(device);
    for (int i = 0; i < repeats; ++i) submissions.add(work);
    submissions.record();
    double best = 0;
    for (int attempt = 0; attempt < 4; ++attempt) {
      const double seconds = seconds_of([&] { submissions.run(); }) / repeats;
      best = std::max(best, kernel.cost(tokens, 0).*of / seconds);
    }
    return best;
  };
  const int chunk = properties.tile > 0 ? side / 4 : side / 16;  // its input and result take 8 MiB each
  return {rate(Type::q8_0, 32 * side, 1, &Cost::bytes),
          rate(Type::q8_0, side, std::max(chunk, 32), &Cost::integer_macs),
          rate(Type::f32, side, kFewTokens, &Cost::integer_macs), measure_bus(device, *memory)};
}

}  // namespace

Limits measure_limits(Device& device) {
  Modules modules(device);
  const Entries stored(cache_folder() / "tuning");
  const Digest key = digest("limits " + device.properties().uuid, modules.identity());
  if (const auto limits = stored.read_as<Limits>(key)) return *limits;
  const Limits limits = measure(device, modules);
  stored.try_write(key, Entries::bytes_of(limits));
  return limits;
}

}  // namespace hone::gpu
