// What the host and the kernels agree on: shapes, which are compile-time constants of a kernel, the memory
// layouts that follow from them, and the arguments of a call. Plain C++ with no includes, built by both.
#pragma once

// A shape's sizes must fold to constants. One call in a tile's loop puts all its sums on the stack.
#ifdef __clang__
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#endif

namespace hone::abi {

using Size = long long;

// Every kernel has this entry. It does the pieces of work [first, last); what a piece is depends on the kernel.
using Entry = void(const void* arguments, int first, int last);

constexpr int kCacheLine = 64;

// Rows of floats are padded, so that kernels may read and write whole stripes past their width. The extra
// line keeps the rows of a power-of-two width out of each other's cache sets.
constexpr int kWidestStripe = 64;
constexpr int padded(int width) { return (width + kWidestStripe - 1) / kWidestStripe * kWidestStripe; }
constexpr int float_row_bytes(int width) { return padded(width) * 4 + kCacheLine; }

struct Rows {
  char* data = nullptr;
  Size stride = 0;  // bytes

  template <class T = float>
  [[nodiscard]] T* at(int row) const {
    return reinterpret_cast<T*>(data + row * stride);
  }
};

// Experts that lie in main memory as they are packed for a GPU: see backend/gpu/kernels/packing.h.

// As in format/types.h, but that `zero` is 0 for codes that are signed.
struct PlaneFormat {
  int bits = 0;
  int zero = 0;
  bool tabled = false;
  unsigned char levels[16] = {};
  int group = 0;
  bool has_min = false;
  bool factored = false;
  bool bf16 = false;
  bool float_scales = false;
  int scale_zero = 0;
  float unit = 0;
};

// Offsets are bytes from an expert's start.
struct PlaneMatrix {
  int rows = 0;
  int columns = 0;
  Size first = 0;
  Size second = 0;
  Size single = 0;
  Size factors = 0;
  Size blocks = 0;
  const float* bias = nullptr;    // [expert][row], or null
  const float* scales = nullptr;  // [expert], or null
};

// One expert, and its run of the entries.
struct PlaneExpert {
  const char* weights = nullptr;
  int expert = 0;
  int first = 0;
  int count = 0;
};

struct PlaneEntry {
  int token = 0;
  float weight = 0;
};

// Kernels read whole vectors, up to this far past the end of weights and of rows.
constexpr int kPlaneSlack = 512;

// `x` and `hidden` are rows of bytes, as in backend/gpu/source/packed.h. A piece is 32 rows: of one expert's first two
// matrices or, if `adding`, of every expert's last.
struct PlaneArguments {
  bool adding = false;
  PlaneMatrix up;
  PlaneMatrix gate;  // has no rows if there is none
  PlaneMatrix down;
  const PlaneExpert* experts = nullptr;
  int expert_count = 0;
  const PlaneEntry* entries = nullptr;
  int tokens = 0;
  Rows x;       // [token]
  Rows hidden;  // [entry]
  Rows out;     // [token], of floats
};

// Matmuls

// The unsigned codes that meet activations in a dot product: 0 to `top`, standing for code - zero.
struct CodeRange {
  int zero = 0;
  int top = 0;
  bool operator==(const CodeRange&) const = default;
};

// bf16_pairs are two columns in each lane, for a dot product instruction.
enum class Element { f32, f16, bf16, bf16_pairs, fp8, quantised };

// Activations as 8-bit blocks: `block` bytes, four bytes of sums for each group, and a float scale. Or as bf16_pairs.
struct InputFormat {
  int block = 0;
  int group = 0;
  CodeRange codes;  // of the weights that they will meet; all zero for weights with mins
  Element element = Element::quantised;

  [[nodiscard]] constexpr int block_bytes() const {
    return element == Element::quantised ? block + block / group * 4 + 4 : 4;
  }
  bool operator==(const InputFormat&) const = default;
};

// Fields of a few bits are split into planes of 8, 4, 2 and 1 bits, lowest bits first. A step is four fields,
// one in each byte of a word, so a word of a plane `width` bits wide holds 8 / width steps. Words are stored in
// the order in which they are first needed. Returns how many the first `steps` steps need.
constexpr int plane_words(int bits, int steps) {
  return (bits & 8) / 8 * steps + (bits & 4) / 4 * ((steps + 1) / 2) + (bits & 2) / 2 * ((steps + 3) / 4) +
         (bits & 1) * ((steps + 7) / 8);
}

// The index of the word that holds a step's part of one plane.
constexpr int plane_word(int bits, int width, int step) {
  const int first = step * width / 8 * 8 / width;
  const int wider = bits & -(2 * width);
  return plane_words(wider, first + 1) + plane_words(bits - wider, first);
}

// The weights' Grid (format/types.h), if they are kept as its points.
struct GridShape {
  int width = 0;
  int index_bits = 0;
  int sign_words = 0;  // in a block: a bit for each code, or for each point

  // In a block. The points of a pair are looked up together, and give one word of codes.
  [[nodiscard]] constexpr int pairs() const { return 128 / width; }
};

// Packed weights. Each lane of a vector belongs to one row, so no sum ever crosses lanes. A stripe is `panels`
// vectors of rows side by side, stored block by block. A float block is one column or, of FP8, 128
// and then the scales. A quantised one is the scales
// and mins, then d and dmin, then the codes of each unit of 32 columns. That is the order in which they are read:
// even a jump of a few lines costs the hardware's prefetcher a third of the bandwidth.
struct MatmulShape {
  int lanes = 0;
  int panels = 0;
  int columns = 0;
  Element element = Element::quantised;

  // The weights' Scheme (format/types.h), with any table of levels made unsigned.
  int block = 1;
  int group = 1;
  int code_bits = 0;
  CodeRange codes;
  bool has_levels = false;
  unsigned char levels[16] = {};
  int factor_bits = 0;
  int scale_zero = 0;
  bool has_min = false;
  bool d_is_bf16 = false;
  bool float_scales = false;
  // On Arm. Codes that stand for code - zero are stored as that, in two's complement.
  bool signed_codes = false;
  // For a matrix instruction, each two rows trade codes: an even step has eight columns of the first across both
  // rows' lanes, and the next step has the same columns of the second.
  bool paired = false;
  GridShape grid;
  float unit = 1;  // last: Clang 21 misreads the fields of a template argument that ends in padding

  [[nodiscard]] constexpr int groups() const { return block / group; }
  [[nodiscard]] constexpr int factor_steps() const { return factor_bits == 0 ? 0 : groups() / 4 * (has_min ? 2 : 1); }
  [[nodiscard]] constexpr int stripe_rows() const { return lanes * panels; }

  [[nodiscard]] constexpr int word_bytes() const { return stripe_rows() * 4; }  // a word of each row
  [[nodiscard]] constexpr int d_at() const { return plane_words(factor_bits, factor_steps()) * word_bytes(); }
  [[nodiscard]] constexpr int dmin_at() const { return d_at() + (float_scales ? 0 : stripe_rows() * 2); }
  [[nodiscard]] constexpr int codes_at(int unit) const {
    return dmin_at() + (has_min ? stripe_rows() * 2 : 0) + unit * code_bits * word_bytes();
  }
  [[nodiscard]] constexpr int block_bytes() const {
    if (element == Element::quantised) return codes_at(block / 32);
    if (element == Element::fp8) return stripe_rows() * (block + 4);
    return stripe_rows() * block * (element == Element::f32 ? 4 : 2);
  }
  [[nodiscard]] constexpr int stripe_bytes() const { return columns / block * block_bytes(); }
  [[nodiscard]] constexpr InputFormat input() const {
    return {element == Element::fp8 ? 1 : block, group, has_min ? CodeRange{} : codes, element};
  }

  // With a grid, a block is stored in about the size that it has in the file, and expanded to the above for each use.
  // It is the scales in four bits, d, each high bit of the points' indices, the signs, and the indices' low bytes. An
  // odd scale of five bits has its top bit in place of its lowest. The halves of a lane are the points of a pair.
  [[nodiscard]] constexpr int compact_d_at() const { return groups() / 8 * word_bytes(); }
  [[nodiscard]] constexpr int high_bits_at(int bit, int pair) const {
    return compact_d_at() + stripe_rows() * 2 + ((bit - 8) * grid.pairs() + pair) / 16 * word_bytes();
  }
  [[nodiscard]] constexpr int signs_at(int word) const {
    return high_bits_at(grid.index_bits, 0) + word * word_bytes();
  }
  [[nodiscard]] constexpr int low_bytes_at(int pair) const { return signs_at(grid.sign_words + pair / 2); }
  [[nodiscard]] constexpr int stored_block_bytes() const {
    return grid.width != 0 ? low_bytes_at(grid.pairs()) : block_bytes();
  }
  [[nodiscard]] constexpr int stored_stripe_bytes() const { return columns / block * stored_block_bytes(); }
};

// What of a stripe is unpacked once for all its tiles: the blocks' scales and mins, or their codes too.
enum class Staging { none, headers, all };
constexpr int kStagingTiles = 2;  // Arm's tile stages all, for a group with this many whole tiles

// The entries [first, first + count) all meet one matrix. A dense matmul has one for each block of tokens.
struct MatmulGroup {
  int matrix = 0;
  int first = 0;
  int count = 0;
};

constexpr int kMaxEpilogueOperands = 3;

// output = epilogue(scale * (weights x + bias), gate x + gate_bias, operands), where every part but `weights` may be
// absent.
// A piece is one stripe of one group, in the order [strip][group][stripe of the strip].
struct MatmulArguments {
  const char* weights = nullptr;  // [matrix][stripe]
  const char* gate = nullptr;
  const unsigned short* grid = nullptr;  // [point]: the nibbles that it gives to bytes 0, 2, 1 and 3 of a word
  int stripes = 0;
  int strip = 0;     // stripes
  int prefetch = 0;  // bytes ahead
  const MatmulGroup* groups = nullptr;
  int group_count = 0;
  Rows input;
  Rows output;
  const int* input_rows = nullptr;   // [entry]; null: the entry's own index
  const int* output_rows = nullptr;  // likewise, for the operands too
  const int* bias_rows = nullptr;    // [entry]; null: the first
  Rows bias;
  Rows gate_bias;
  const float* weight_scales = nullptr;  // of whole matrices, numbered as the rows of biases are
  const float* gate_scales = nullptr;
  // In a batched matmul, each matrix has its own part of the input's rows, and of the output's.
  int input_step = 0;             // bytes
  int output_step = 0;            // floats
  const float* scales = nullptr;  // [entry]
  int epilogue = -1;              // among those that the kernel was compiled with
  Rows operands[kMaxEpilogueOperands];
  Rows residual;  // one of those, which is worth a prefetch
};

// Row programs. A piece is one row.

constexpr int kMaxOperands = 8;
constexpr int kMaxRowOutputs = 4;

struct RowArguments {
  Rows input;
  Rows operands[kMaxOperands];  // a weight has stride 0
  Rows outputs[kMaxRowOutputs];
};

// Attention

constexpr int kPage = 64;         // positions
constexpr int kBlock = 4;         // positions that an indexer keeps or drops together
constexpr int kSegment = 2048;    // positions in the longest segment
constexpr int kMaxQueries = 128;  // rows times the heads of a group, in one AttentionItem

// A head's part of a page is its keys as [element][position], its values as [64 elements][position][element]
// and, if quantised, a scale for each key and each value. A quantised lane holds four of the middle index.
// Latent attention has RoPE's part of the keys in place of the values. After the heads come an indexer's keys, as
// [element][block], in 16 or 32 bits.
struct AttentionShape {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int bits = 0;  // 32 and 16 are floats; 8 and 4 are integers
  float scale = 0;
  int window = 0;
  int rope_size = 0;  // these four as in op::Attention
  int index_heads = 0;
  int index_size = 0;
  int blocks = 0;

  [[nodiscard]] constexpr bool latent() const { return rope_size > 0; }
  [[nodiscard]] constexpr AttentionShape rope_part() const { return {heads, 1, rope_size, bits, scale}; }

  // Where the indexer drops blocks, those that it keeps are taken for the whole context. This is the token's own
  // position among them.
  [[nodiscard]] constexpr bool drops(int position) const { return blocks > 0 && (position + 1) / kBlock > blocks; }
  [[nodiscard]] constexpr int kept(int position) const {
    return drops(position) ? blocks * kBlock + (position + 1) % kBlock - 1 : position;
  }

  // Heads are stored with zeros after them, to a size that a Hadamard matrix has.
  [[nodiscard]] constexpr int size() const { return head_size <= 64 ? 64 : 2 << (31 - __builtin_clz(head_size - 1)); }
  // The first position that a token sees.
  [[nodiscard]] constexpr int start(int position) const {
    return window > 0 && position >= window ? position - window + 1 : 0;
  }
  // The softmax is merged across segments, always in order. The first are short, so that a short context has a task
  // for each of many threads. After 16 of them, their length doubles with every 8. In a window it stays short.
  [[nodiscard]] constexpr int shortest_segment() const {
    const int length = (window > 0 ? 64 : 128) << (31 - __builtin_clz(kv_heads));
    return length < 256 ? 256 : length < kSegment ? length : kSegment;
  }
  [[nodiscard]] constexpr int segment_of(int position) const {
    int segment = 0;
    int length = shortest_segment();
    for (; window == 0 && length < kSegment && position >= 16 * length; length *= 2) segment += 8;
    return segment + position / length;
  }
  [[nodiscard]] constexpr int segment_start(int segment) const {
    int length = shortest_segment();
    for (; window == 0 && length < kSegment && segment >= 16; length *= 2) segment -= 8;
    return segment * length;
  }
  [[nodiscard]] constexpr int first_segment(int position) const { return segment_of(start(position)); }

  [[nodiscard]] constexpr int group() const { return heads / kv_heads; }
  [[nodiscard]] constexpr bool quantised() const { return bits <= 8; }
  [[nodiscard]] constexpr int keys_bytes() const { return kPage * size() * bits / 8; }
  [[nodiscard]] constexpr int scales_at() const { return keys_bytes() + (latent() ? rope_part() : *this).keys_bytes(); }
  [[nodiscard]] constexpr int head_bytes() const { return scales_at() + (quantised() ? 2 * kPage * 4 : 0); }
  [[nodiscard]] constexpr int index_element_bytes() const { return bits == 32 ? 4 : 2; }
  [[nodiscard]] constexpr int index_bytes() const {
    return (index_size + 1) / 2 * 2 * kPage / kBlock * index_element_bytes();
  }
  [[nodiscard]] constexpr int query_bytes() const {
    return size() * (quantised() ? 1 : 4) + kCacheLine + (latent() ? rope_part().query_bytes() : 0);
  }
  [[nodiscard]] constexpr int partial_bytes() const { return size() * 4 + kCacheLine; }
};

struct AttentionRow {
  char* const* pages = nullptr;
  int position = 0;
  // Its slots: one for the total so far, then one for each segment of a wave. -1 if one item covers all its segments.
  int partials = -1;
  int ahead = 0;  // later positions that it sees; only where one item covers all its segments
};

// Rows that have the same pages in the same segments, and so read them together.
struct AttentionItem {
  int first = 0;  // in `order`
  int count = 0;
  int segment = -1;  // -1: all of them
};

struct AttentionArguments {
  // A piece is: [run][kv head] to store, [row] to select, [kv head][item] to attend, [split row][head] to merge.
  enum class Phase { store, select, attend, merge };
  Phase phase = Phase::store;
  Rows q;
  Rows k;
  Rows v;
  Rows second_q;  // RoPE's part, or the indexer's
  Rows index_k;
  Rows output;
  Size offset = 0;               // of this layer in a page
  const float* sinks = nullptr;  // [head]
  const AttentionRow* rows = nullptr;
  const int* runs = nullptr;  // rows [runs[i], runs[i + 1]) lie in one page
  const int* order = nullptr;
  const AttentionItem* items = nullptr;
  int item_count = 0;
  const int* split_rows = nullptr;
  int wave = 0;  // the split rows' segments are taken a wave at a time, each row's from its first
  int wave_segments = 0;
  char* queries = nullptr;   // scratch: [row][head]
  char* partials = nullptr;  // scratch: [slot][head]
  int* selected = nullptr;   // scratch: [row][blocks + 1], in order
  int prefetch = 0;          // 0: leave it to the hardware
};

// An encoder's attention, which keeps no KV cache. A lane is a query, so no head is padded and no sum crosses lanes.
struct EncoderShape {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int terms = 1;  // in a 32-bit word: one float, or two bf16
  int window = 0;
  int causal = 0;
  float scale = 0;

  // Keys are packed as [position][word of elements], and values as [word of positions][element].
  [[nodiscard]] constexpr Size packed_bytes(int positions) const { return Size{positions} * head_size * 4 / terms; }
};

// Consecutive tokens of one sequence, at most as many as a kernel's tile has lanes.
struct EncoderTile {
  int row = 0;     // of the sequence's first token
  int packed = 0;  // its position among the packed keys and values; even
  int length = 0;  // of the sequence
  int first = 0;
  int count = 0;
};

struct EncoderArguments {
  static constexpr int kSlack = 16;  // packed positions that may be read past the end

  bool packing = false;  // a piece is [tile][KV head] to pack, and then [head][tile] to attend
  Rows q;
  Rows k;
  Rows v;
  Rows output;
  const EncoderTile* tiles = nullptr;
  int tile_count = 0;
  Rows keys;  // scratch: [KV head]
  Rows values;
};

// Operators with a kernel of their own

constexpr int kMaxDrafted = 31;  // with the token before them, a step that is still tuned as a few

// The rows [first, first + count) continue one sequence. With no output rows, a kernel only advances the state.
struct Span {
  int first = 0;
  int count = 0;
  char* state = nullptr;
  int drafted = 0;  // the last rows, which leave the state alone
};

struct NodeArguments {
  int rows = 0;
  const Span* spans = nullptr;
  int span_count = 0;
  Size offset = 0;  // of this layer in a recurrent state
  const float* weights[4] = {};
  Rows inputs[6];
  Rows output;
  int prefetch = 0;  // bytes ahead
  int threads = 1;   // that will share the pieces
  int parts = 1;     // of each span or head, where those are too few for the threads
};

// The weight is [tap][padded channel] and then the bias, and the state is the last taps - 1 inputs, likewise. A piece
// is [span][part of its tokens][kChannels channels].
struct Conv1dShape {
  static constexpr int kChannels = 256;
  int channels = 0;
  int taps = 0;
  int silu = 1;

  [[nodiscard]] constexpr int bands() const { return (channels + kChannels - 1) / kChannels; }
  [[nodiscard]] constexpr Size state_bytes() const { return Size{taps - 1} * padded(channels) * 4; }
};

// The weights are the decay rate and bias. The state is [value head][vector of values][key element][lane]. A piece is
// [span][value head][part of the values].
struct DeltaShape {
  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;
  bool tiled = false;

  [[nodiscard]] constexpr int stored_values() const { return (value_size + 15) / 16 * 16; }
  [[nodiscard]] constexpr Size head_bytes() const { return Size{key_size} * stored_values() * 4; }
  [[nodiscard]] constexpr Size state_bytes() const { return value_heads * head_bytes(); }
};

// The weights are the decay rate, the step's bias and the skip. The state is [head][vector of x][state element][lane].
// A piece is [span][head].
struct Mamba2Shape {
  int heads = 0;
  int head_size = 0;
  int groups = 0;
  int state_size = 0;

  [[nodiscard]] constexpr int stored_size() const { return (head_size + 15) / 16 * 16; }
  [[nodiscard]] constexpr Size head_bytes() const { return Size{state_size} * stored_size() * 4; }
};

// The machine's limits. A piece is `size` bytes, or multiply-adds.

struct RooflineArguments {
  enum class Loop { read, integer, floating };
  Loop loop = Loop::read;
  const char* data = nullptr;
  Size size = 0;
};

}  // namespace hone::abi

#ifdef __clang__
#pragma clang attribute pop
#endif
