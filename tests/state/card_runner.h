#pragma once

#include <cstring>
#include <map>

#include "hone/error.h"
#include "state/harness.h"

namespace hone::test {

// A fake model whose state lies out of the engine's reach, on a card that may have less memory than it promised.
class CardRunner final : public FakeRunner {
 public:
  using FakeRunner::FakeRunner;

  std::unique_ptr<StateMemory> reserve_state(StateKind kind, size_t blocks, size_t extra_bytes) override {
    return std::make_unique<Memory>(*this, StateMemory::Shape{layout_.bytes(kind), extra_bytes, blocks});
  }

  std::span<const std::span<float>> run(std::span<const Chunk> chunks) override {
    std::vector<Chunk> found(chunks.begin(), chunks.end());
    std::vector<std::vector<std::byte*>> tables;
    for (Chunk& chunk : found) {
      for (std::span<std::byte* const>* pages : {&chunk.pages, &chunk.windows}) {
        auto& table = tables.emplace_back();
        for (std::byte* page : *pages) table.push_back(page != nullptr ? where(page) : nullptr);
        *pages = table;
      }
      if (chunk.recurrent != nullptr) chunk.recurrent = where(chunk.recurrent);
    }
    return FakeRunner::run(found);
  }

  void reload(int tokens) override {
    EXPECT_EQ(used, 0);
    ++reloads;
    on_reload(tokens);
  }

  using FakeRunner::limits_;
  std::function<void(int tokens)> on_reload = [](int) {};
  std::atomic<int> reloads = 0;
  std::atomic<size_t> capacity = SIZE_MAX;  // bytes
  std::atomic<size_t> used = 0;

 private:
  static std::byte*& where(std::byte* block) { return *reinterpret_cast<std::byte**>(block); }

  class Memory final : public RemoteStateMemory {
   public:
    Memory(CardRunner& card, const Shape& shape) : RemoteStateMemory(shape, 64), card_(card) {}
    ~Memory() override { card_.used -= claimed_.size() * bytes(); }

    void claim(size_t index) override {
      if (card_.used + bytes() > card_.capacity) throw Error("the card is out of memory");
      const auto [entry, fresh] = claimed_.try_emplace(index, bytes(), std::byte{0xff});
      EXPECT_TRUE(fresh);
      card_.used += bytes();
      where(block(index)) = entry->second.data();
    }
    void release(size_t first, size_t last) override {
      card_.used -=
          bytes() * std::erase_if(claimed_, [&](const auto& e) { return e.first >= first && e.first < last; });
      StateMemory::release(first, last);
    }
    void zero(std::byte* block) override { std::fill_n(where(block), bytes(), std::byte{}); }

   private:
    [[nodiscard]] size_t bytes() const { return shape().state_bytes; }
    void copy_state(std::byte* to, std::byte* from) override { std::memcpy(where(to), where(from), bytes()); }
    void download(std::byte* block, std::span<std::byte> to) override { std::memcpy(to.data(), where(block), bytes()); }
    void upload(std::byte* block, std::span<const std::byte> from) override { std::ranges::copy(from, where(block)); }

    CardRunner& card_;
    std::map<size_t, std::vector<std::byte>> claimed_;
  };
};

}  // namespace hone::test
