#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

namespace hone {

constexpr int kPageTokens = 64;

// The KV cache of full attention; the recurrent state of linear attention; the KV cache of sliding-window attention.
enum class StateKind { page, recurrent, window };

// What one node keeps of a sequence, before a back end quantises or pads it.
struct StateSpec {
  StateKind kind{};
  size_t floats = 0;  // for each position of a KV cache, or else for the whole sequence
  int window = 0;

  [[nodiscard]] bool paged() const { return kind != StateKind::recurrent; }
};

// The first position that the token at `position` sees through a window; 0 is no window.
constexpr int window_start(int position, int window) { return window > 0 ? std::max(position - window + 1, 0) : 0; }

// The most pages that a run of positions can touch.
constexpr int pages_touched(int positions) { return (positions + 2 * kPageTokens - 2) / kPageTokens; }

// A sequence's state is opaque blocks of those three kinds, each covering all layers and aligned to 64 bytes.
struct StateLayout {
  // A KV page holds kPageTokens positions. The bytes of those past a sequence's end may be anything, so a
  // page, or a copy of it, can be continued from any position in it.
  size_t page_bytes = 0;
  // Changed in place by every token; all zeros before the first. 0 if the model has none.
  size_t recurrent_bytes = 0;
  // Differs whenever stored state would: the cache type, the instruction set, the kernels' arithmetic.
  std::string arithmetic;
  // Window pages are pages that are needed only until the longest window has passed them.
  size_t window_page_bytes = 0;
  int window = 0;

  [[nodiscard]] size_t bytes(StateKind kind) const {
    return kind == StateKind::page ? page_bytes : kind == StateKind::window ? window_page_bytes : recurrent_bytes;
  }
  // Of the window pages that one token reads, at most.
  [[nodiscard]] size_t window_bytes() const { return window_page_bytes * pages_touched(window); }

  // Makes room for a layer's state, and returns its offset in that kind of block.
  size_t add(StateKind kind, size_t layer_bytes, int layer_window = 0) {
    window = std::max(window, layer_window);
    size_t& total = kind == StateKind::page     ? page_bytes
                    : kind == StateKind::window ? window_page_bytes
                                                : recurrent_bytes;
    return (total += layer_bytes) - layer_bytes;
  }
};

}  // namespace hone
