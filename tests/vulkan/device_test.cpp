#include <fmt/core.h>
#include <gmock/gmock.h>

#include <bit>
#include <cstring>
#include <random>
#include <thread>

#include "backend/sources.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/half.h"
#include "base/numbers.h"
#include "device/errors.h"
#include "device/vulkan/instance.h"
#include "device/vulkan/open.h"
#include "hone/error.h"

namespace hone::gpu {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Words = std::vector<uint32_t>;

constexpr int kThreads = 64;
constexpr int kSharedBytes = 4096;

Words random_words(size_t count) {
  Words words(count);
  std::ranges::generate(words, std::mt19937(1));
  return words;
}

uint32_t halves(float low, float high) { return to_f16(low) | uint32_t{to_f16(high)} << 16; }
int signed_byte(uint32_t word, int index) { return static_cast<int8_t>(word >> 8 * index); }

class Vulkan : public testing::TestWithParam<vulkan::Allowed> {
 protected:
  std::unique_ptr<Module> kernel(std::string_view body, int arguments = 2) {
    const Properties& has = device_->properties();
    const std::string text = fmt::format(
        "#define THREADS {}\n#define LANES {}\n#define SHARED_BYTES {}\n#define ARGUMENTS {}\n#define TILE {}\n{}"
        "#include \"glsl.h\"\nBEGIN_KERNEL\nconst int t = thread_index();\n{}\nEND_KERNEL\n",
        kThreads, has.lanes, kSharedBytes, arguments, has.tile, has.defines, body);
    return device_->load(device_->compile(expand_includes(text, "gpu")), kThreads, kSharedBytes);
  }

  std::unique_ptr<Memory> holding(const Words& words) {
    auto memory = device_->allocate(4 * words.size(), Place::device);
    device_->upload(*memory, 0, std::as_bytes(std::span(words)));
    return memory;
  }

  Words contents(const Memory& memory) {
    Words words(memory.size / 4);
    device_->download(memory, 0, std::as_writable_bytes(std::span(words)));
    return words;
  }

  // Runs one block, whose arguments are the input and the output.
  Words compute(std::string_view body, const Words& input, size_t outputs) {
    const auto module = kernel(body);
    const auto from = holding(input);
    const auto to = holding(Words(outputs));
    device_->run({{{module.get(), {1, 1, 1}, {from->address, to->address}}}});
    return contents(*to);
  }

  void check_tiles();

  std::shared_ptr<Device> device_ = vulkan::open_devices(GetParam()).at(0);
};

TEST_P(Vulkan, MovesBytes) {
  Words expected = random_words(5 * kMiB);  // more than is staged at once
  const auto memory = holding(expected);
  EXPECT_EQ(memory->address % 256, 0);
  EXPECT_EQ(memory->host != nullptr, device_->properties().unified);

  const auto small = device_->allocate(40, Place::host);
  device_->copy(*small, 0, *memory, 400, 40);
  EXPECT_EQ(std::memcmp(small->host, &expected[100], 40), 0);
  device_->copy(*memory, 8, *small, 4, 12);
  std::copy_n(&expected[101], 3, &expected[2]);
  device_->zero(*memory, 1000, 20);
  std::fill_n(&expected[250], 5, 0);
  EXPECT_TRUE(contents(*memory) == expected);
}

TEST_P(Vulkan, ReplaysLaunchesInOrderWithAllTheirArguments) {
  const auto module = kernel(R"(
      const Address at = ARGUMENT(0) + 4 * (((block_z() * 3 + block_y()) * 2 + block_x()) * THREADS + t);
      store_word(at, load_word(at) * uint(ARGUMENT(63)) + uint(ARGUMENT(t) >> 32) * uint(min(t, 1)));)",
                             kMostArguments);
  Words expected = random_words(24 * kThreads);
  const auto memory = holding(expected);
  std::vector<Launch> launches;
  for (const uint64_t factor : {3, 5}) {
    launches.push_back({module.get(), {2, 3, 4}, {memory->address}});
    for (uint64_t i = 1; i < kMostArguments; ++i) launches.back().arguments.push_back(i * factor << 32 | factor);
  }
  const auto recording = device_->record(launches);
  device_->replay(*recording);
  device_->run(launches);
  device_->replay(*recording);
  for (size_t i = 0; i < expected.size(); ++i) {
    for (const uint32_t factor : {3, 5, 3, 5, 3, 5}) expected[i] = (expected[i] + i % kThreads) * factor;
  }
  EXPECT_EQ(contents(*memory), expected);
}

TEST_P(Vulkan, ServesSeveralThreads) {
  const auto module = kernel("store_word(ARGUMENT(0) + 4 * t, load_word(ARGUMENT(0) + 4 * t) + 1u);", 1);
  std::array<std::jthread, 3> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const auto memory = holding(Words(kThreads, 7));
      for (int i = 0; i < 10; ++i) device_->run({{{module.get(), {1, 1, 1}, {memory->address}}}});
      EXPECT_EQ(contents(*memory), Words(kThreads, 17));
    });
  }
}

TEST_P(Vulkan, ComputesWithBytesAndHalves) {
  const Words in = random_words(4 * kThreads);
  const Words out = compute(R"(
      const Words x = load_words(ARGUMENT(0) + 16 * t);
      const Address at = ARGUMENT(1) + 32 * t;
      store_pair(at, Pair(dot_bytes(x[0], x[1], t), look_up(x, x[2] & 0x0f0f0f0fu)));
      store_pair(at + 8, scale_bytes(x[3], 8, 0.25f, 3.0f));
      store_word(at + 16, float_bits(low_half(pack_halves(float(t) + 0.5f, 1.0f))));
      store_word(at + 20, uint(nearest(float(t) * 0.5f)));
      store_short(at + 26, load_short(ARGUMENT(0) + 16 * t + 2));
      store_byte(at + 29, x[0]);)",
                            in, 8 * kThreads);
  for (int t = 0; t < kThreads; ++t) {
    const uint32_t* x = &in[4 * t];
    int dot = t;
    uint32_t found = 0;
    for (int i = 0; i < 4; ++i) {
      dot += signed_byte(x[0], i) * signed_byte(x[1], i);
      found |= uint32_t{reinterpret_cast<const uint8_t*>(x)[signed_byte(x[2], i) & 15]} << 8 * i;
    }
    const auto scaled = [&](int i) { return (signed_byte(x[3], i) - 8) * 0.25f - 3; };
    EXPECT_THAT(std::span(out).subspan(8 * t, 8),
                testing::ElementsAre(dot, found, halves(scaled(0), scaled(1)), halves(scaled(2), scaled(3)),
                                     std::bit_cast<uint32_t>(t + 0.5f), t / 2 + (t % 4 == 3), x[0] & 0xffff0000,
                                     (x[0] & 0xff) << 8));
  }
}

TEST_P(Vulkan, SharesBetweenThreads) {
  const Words in = random_words(kThreads);
  const Words out = compute(R"(
      const uint x = load_word(ARGUMENT(0) + 4 * t);
      store_shared_pair(16 + 8 * t, Pair(x, ~x));
      if (t == 0) store_shared_word(4, 0u);
      barrier();
      shared_increment(4);
      barrier();
      const uint far = shared_pair(16 + 8 * (THREADS - 1 - t))[1];
      store_words(ARGUMENT(1) + 16 * t, Words(shuffle_word(x, 5), lanes_max(x), far, shared_word(4)));)",
                            in, 4 * kThreads);
  const int lanes = device_->properties().lanes;
  for (int t = 0; t < kThreads; ++t) {
    const uint32_t most = std::ranges::max(std::span(in).subspan(t / lanes * lanes, lanes));
    EXPECT_THAT(std::span(out).subspan(4 * t, 4),
                testing::ElementsAre(in[t ^ 5], most, ~in[kThreads - 1 - t], kThreads));
  }
}

void Vulkan::check_tiles() {
  const auto element = [](int row, int column) {
    return static_cast<float>((row * row + 7 * column * row + column) % 23 - 9);
  };
  Words in;  // 32 rows of 24 halves
  for (int i = 0; i < 32 * 24; i += 2) in.push_back(halves(element(i / 24, i % 24), element(i / 24, i % 24 + 1)));
  const Words out = compute(R"(
      for (int at = 16 * t; at < 32 * 48; at += 16 * THREADS) copy_to_shared(at, ARGUMENT(0) + at);
      await_copies();
      barrier();
      if (t / LANES == THREADS / LANES - 1) {
        SumTile sum = zero_tile();
        FOR_UNROLLED (int k = 0; k < 16; k += TILE) {
          multiply_tiles(sum, load_left(2 * k, 48), load_right(16 * 48 + 2 * k, 48));
        }
        store_shared_tile(2048, 80, sum);
      }
      barrier();
      for (int i = t; i < TILE * TILE; i += THREADS) {
        store_word(ARGUMENT(1) + 4 * i, shared_word(2048 + i / TILE * 80 + i % TILE * 4));
      })",
                            in, 256);
  const int tile = device_->properties().tile;
  for (int i = 0; i < tile * tile; ++i) {
    float sum = 0;
    for (int k = 0; k < 16; ++k) sum += element(i / tile, k) * element(16 + i % tile, k);
    ASSERT_EQ(std::bit_cast<float>(out[i]), sum) << i;
  }
}

TEST_P(Vulkan, MultipliesTiles) { check_tiles(); }

TEST_P(Vulkan, OutlivesFailures) {
  EXPECT_THAT([&] { kernel("undeclared();"); }, ThrowsMessage<CompileError>(HasSubstr("instance:")));
  EXPECT_THAT([&] { (void)device_->load("not a kernel", kThreads, 0); }, ThrowsMessage<Error>(HasSubstr("SPIR-V")));
  EXPECT_THAT([&] { (void)device_->load("", kThreads, 1 << 20); }, ThrowsMessage<Error>(HasSubstr("shared memory")));
  EXPECT_THAT([&] { (void)device_->allocate(device_->properties().memory + 1, Place::device); },
              ThrowsMessage<Error>(HasSubstr("out of memory")));
  EXPECT_THAT([&] { device_->zero(*holding({1}), 4, 4); }, ThrowsMessage<Error>(HasSubstr("outside")));
  EXPECT_EQ(compute("store_word(ARGUMENT(1) + 4 * t, 9u);", {0}, kThreads), Words(kThreads, 9));
}

TEST_P(Vulkan, ReplacesADamagedPipelineCache) {
  const std::filesystem::path folder = cache_folder() / "vulkan";
  std::filesystem::remove_all(folder);
  kernel("");
  const std::filesystem::path file = std::filesystem::directory_iterator(folder)->path();
  const std::string damaged = read_file(file) + "x";
  replace_file(file, damaged);
  kernel("");
  EXPECT_NE(read_file(file), damaged);
}

INSTANTIATE_TEST_SUITE_P(, Vulkan, testing::Values(vulkan::Allowed{}, vulkan::kBaseline));

class VulkanWideTiles : public Vulkan {};
TEST_P(VulkanWideTiles, AreMadeOfSmallerOnes) {
  ASSERT_EQ(device_->properties().tile, 16);
  check_tiles();
}
INSTANTIATE_TEST_SUITE_P(, VulkanWideTiles, testing::Values(vulkan::Allowed{.least_tile = 16}));

constexpr const char* kIdleKernel = "layout(local_size_x = 64) in; void main() {}";

// While `result` is not success, the driver reports it from one of its functions.
class VulkanFaults : public testing::Test {
 protected:
  void TearDown() override { result = VK_SUCCESS; }

  template <auto kFunction>
  std::shared_ptr<Device> open_with_faulty() {
    const auto instance = std::make_shared<vulkan::Instance>();
    static const auto real = (*instance).*kFunction;
    (*instance).*kFunction = [](auto... arguments) { return result == VK_SUCCESS ? real(arguments...) : result; };
    return vulkan::open_devices({}, instance).at(0);
  }

  static void expect_refusals(Device& device, Memory& memory, const char* cause) {
    const auto refuses = ThrowsMessage<Lost>(HasSubstr(cause));
    EXPECT_THAT([&] { device.zero(memory, 0, 4); }, refuses);
    EXPECT_THAT([&] { device.run({}); }, refuses);
    EXPECT_THAT([&] { device.upload(memory, 0, {}); }, refuses);
    EXPECT_THAT([&] { (void)device.allocate(4, Place::host); }, refuses);
    EXPECT_THAT([&] { (void)device.free_bytes(); }, refuses);
  }

  static void use(Device& device) {
    device.zero(*device.allocate(4, Place::device), 0, 4);
    (void)device.load(device.compile(kIdleKernel), kThreads, 0);
  }

  template <auto kFunction>
  void expect_loss_in() {
    result = VK_SUCCESS;
    const auto device = open_with_faulty<kFunction>();
    const auto memory = device->allocate(4, Place::device);
    result = VK_ERROR_DEVICE_LOST;
    EXPECT_THROW(use(*device), Lost);
    result = VK_SUCCESS;
    expect_refusals(*device, *memory, "was lost");
  }

  // The work is really done, so that the validation layers see it end.
  std::shared_ptr<Device> open_with_faulty_wait() {
    const auto instance = std::make_shared<vulkan::Instance>();
    static const auto real = instance->WaitForFences;
    instance->WaitForFences = [](auto... arguments) {
      return real(arguments...) == VK_SUCCESS ? result : VK_ERROR_UNKNOWN;
    };
    return vulkan::open_devices({}, instance).at(0);
  }

  static inline VkResult result = VK_SUCCESS;
};

TEST_F(VulkanFaults, ALossThatAnyCallReportsLasts) {
  using vulkan::Instance;
  expect_loss_in<&Instance::QueueSubmit>();
  expect_loss_in<&Instance::ResetFences>();
  expect_loss_in<&Instance::CreateBuffer>();
  expect_loss_in<&Instance::AllocateMemory>();
  expect_loss_in<&Instance::BindBufferMemory>();
  expect_loss_in<&Instance::MapMemory>();
  expect_loss_in<&Instance::BeginCommandBuffer>();
  expect_loss_in<&Instance::EndCommandBuffer>();
  expect_loss_in<&Instance::CreateComputePipelines>();
}

TEST_F(VulkanFaults, ALostDeviceRefusesAllWorkAndOpensAgain) {
  const auto device = open_with_faulty_wait();
  const auto memory = device->allocate(4, Place::device);
  result = VK_ERROR_DEVICE_LOST;
  expect_refusals(*device, *memory, "was lost");
  use(*open_vulkan_devices().at(0));
}

TEST_F(VulkanFaults, AHungDeviceOpensAgainOnlyWhenItsRunHasEnded) {
  {
    const auto device = open_with_faulty_wait();
    const auto memory = device->allocate(4, Place::device);
    result = VK_TIMEOUT;
    expect_refusals(*device, *memory, "did not end a run");
  }
  EXPECT_THAT([] { open_vulkan_devices(); }, ThrowsMessage<Lost>(HasSubstr("still busy")));
  result = VK_SUCCESS;
  use(*open_vulkan_devices().at(0));
}

TEST_F(VulkanFaults, AKernelThatTheDriverRefusesIsACompileError) {
  const auto device = open_with_faulty<&vulkan::Instance::CreateComputePipelines>();
  const std::string image = device->compile(kIdleKernel);
  result = VK_ERROR_UNKNOWN;
  EXPECT_THAT([&] { (void)device->load(image, kThreads, 0); },
              testing::Throws<CompileError>(testing::Field(&CompileError::source, image)));
  result = VK_SUCCESS;
  use(*device);
}

}  // namespace
}  // namespace hone::gpu
