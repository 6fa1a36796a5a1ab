#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "backend/sources.h"
#include "gpu/cards.h"

namespace hone::gpu {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Words = std::vector<uint32_t>;

constexpr int kThreads = 64;
constexpr const char* kIncrement = "await_inputs(); store_word(at, load_word(at) + 1);";

inline auto throws(const std::string& part) { return ThrowsMessage<Error>(HasSubstr(part)); }

class WithCard : public testing::Test {
 protected:
  // The body is line 1 of "body". It has `t`, and `at`, which is the thread's own word of the first argument.
  std::unique_ptr<Module> kernel(std::string_view body, int shared_bytes = 1024, int arguments = 1) {
    const std::string text = fmt::format(
        "#define THREADS {}\n#define LANES 32\n#define ARGUMENTS {}\n#include \"{}\"\nBEGIN_KERNEL\nconst int t = "
        "thread_index();\n"
        "const Address at = ARGUMENT(0) + 4 * (((block_z() * 3 + block_y()) * 2 + block_x()) * THREADS + t);\n"
        "#line 1 \"body\"\n{}\nEND_KERNEL\n",
        kThreads, arguments, card_->properties().api == Api::metal ? "metal.h" : "cuda.h", body);
    return card_->load(card_->compile(expand_includes(text, "gpu")), kThreads, shared_bytes);
  }

  std::unique_ptr<Memory> holding(const Words& words) {
    auto memory = card_->allocate(4 * words.size(), Place::device);
    card_->upload(*memory, 0, std::as_bytes(std::span(words)));
    return memory;
  }

  Words contents(const Memory& memory) {
    Words words(memory.size / 4);
    card_->download(memory, 0, std::as_writable_bytes(std::span(words)));
    return words;
  }

  void run(const Module& module, const Memory& memory) { card_->run({{{&module, {1, 1, 1}, {memory.address}}}}); }

  std::shared_ptr<Device> card_;
};

}  // namespace hone::gpu
