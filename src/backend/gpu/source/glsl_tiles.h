// The Vulkan prelude's tiles, as cuda.h describes them. Offsets and strides are multiples of 16 bytes.
#pragma once

#if HAS_MATRICES

// The matrix unit's own shape may be a part of a tile.
#define LeftPart coopmat<float16_t, gl_ScopeSubgroup, UNIT_ROWS, UNIT_DEPTH, gl_MatrixUseA>
#define RightPart coopmat<float16_t, gl_ScopeSubgroup, UNIT_DEPTH, UNIT_COLUMNS, gl_MatrixUseB>
#define SumPart coopmat<float, gl_ScopeSubgroup, UNIT_ROWS, UNIT_COLUMNS, gl_MatrixUseAccumulator>

const int kDown = TILE / UNIT_ROWS;
const int kAcross = TILE / UNIT_COLUMNS;
const int kDeep = TILE / UNIT_DEPTH;

struct LeftTile {
  LeftPart parts[kDown * kDeep];
};
struct RightTile {
  RightPart parts[kAcross * kDeep];
};
struct SumTile {
  SumPart parts[kDown * kAcross];
};

LeftTile load_left(int at, int stride) {
  LeftTile tile;
  FOR_UNROLLED (int i = 0; i < kDown * kDeep; ++i) {
    const int first = at + i / kDeep * UNIT_ROWS * stride + i % kDeep * UNIT_DEPTH * 2;
    coopMatLoad(tile.parts[i], shared_memory, first >> 4, stride >> 4, gl_CooperativeMatrixLayoutRowMajor);
  }
  return tile;
}

RightTile load_right(int at, int stride) {
  RightTile tile;
  FOR_UNROLLED (int i = 0; i < kAcross * kDeep; ++i) {
    const int first = at + i / kDeep * UNIT_COLUMNS * stride + i % kDeep * UNIT_DEPTH * 2;
    coopMatLoad(tile.parts[i], shared_memory, first >> 4, stride >> 4, gl_CooperativeMatrixLayoutColumnMajor);
  }
  return tile;
}

SumTile zero_tile() {
  SumTile tile;
  FOR_UNROLLED (int i = 0; i < kDown * kAcross; ++i) tile.parts[i] = SumPart(0.0f);
  return tile;
}

void multiply_tiles(inout SumTile sum, LeftTile left, RightTile right) {
  FOR_UNROLLED (int k = 0; k < kDeep; ++k) {
    FOR_UNROLLED (int i = 0; i < kDown * kAcross; ++i) {
      sum.parts[i] =
          coopMatMulAdd(left.parts[i / kAcross * kDeep + k], right.parts[i % kAcross * kDeep + k], sum.parts[i]);
    }
  }
}

void store_shared_tile(int at, int stride, SumTile sum) {
  FOR_UNROLLED (int i = 0; i < kDown * kAcross; ++i) {
    const int first = at + i / kAcross * UNIT_ROWS * stride + i % kAcross * UNIT_COLUMNS * 4;
    coopMatStore(sum.parts[i], shared_memory, first >> 4, stride >> 4, gl_CooperativeMatrixLayoutRowMajor);
  }
}

#elif TILE == 8

// Without a matrix unit, each lane holds a patch of the sums, and the whole rows that it needs of both sides. Over
// the several tiles that a kernel keeps, that is the usual blocking in registers.
#define PLAIN_TILES
const int kPatchRows = LANES <= 16 ? 2 : 1;
const int kPatchColumns = 64 / LANES / kPatchRows;

struct LeftTile {
  Words rows[kPatchRows];
};
struct RightTile {
  Words rows[kPatchColumns];
};
struct SumTile {
  float sums[kPatchRows * kPatchColumns];
};

int patch_row() { return thread_index() % LANES / (8 / kPatchColumns) * kPatchRows; }
int patch_column() { return thread_index() % (8 / kPatchColumns) * kPatchColumns; }

LeftTile load_left(int at, int stride) {
  LeftTile tile;
  FOR_UNROLLED (int i = 0; i < kPatchRows; ++i) tile.rows[i] = shared_words(at + (patch_row() + i) * stride);
  return tile;
}

RightTile load_right(int at, int stride) {
  RightTile tile;
  FOR_UNROLLED (int j = 0; j < kPatchColumns; ++j) tile.rows[j] = shared_words(at + (patch_column() + j) * stride);
  return tile;
}

SumTile zero_tile() {
  SumTile tile;
  FOR_UNROLLED (int i = 0; i < kPatchRows * kPatchColumns; ++i) tile.sums[i] = 0.0f;
  return tile;
}

void multiply_tiles(inout SumTile sum, LeftTile left, RightTile right) {
  FOR_UNROLLED (int k = 0; k < 4; ++k) {
    FOR_UNROLLED (int i = 0; i < kPatchRows * kPatchColumns; ++i) {
      const vec2 a = both_halves(left.rows[i / kPatchColumns][k]);
      const vec2 b = both_halves(right.rows[i % kPatchColumns][k]);
      sum.sums[i] = fma(a[1], b[1], fma(a[0], b[0], sum.sums[i]));
    }
  }
}

void store_shared_tile(int at, int stride, SumTile sum) {
  FOR_UNROLLED (int i = 0; i < kPatchRows * kPatchColumns; ++i) {
    store_shared_word(at + (patch_row() + i / kPatchColumns) * stride + (patch_column() + i % kPatchColumns) * 4,
                      float_bits(sum.sums[i]));
  }
}

#endif
