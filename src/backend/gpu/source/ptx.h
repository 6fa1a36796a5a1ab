// Everything that kernels ask of an NVIDIA chip. The emulator defines HONE_PTX, and brings a twin of each function.
#pragma once

#include "cuda_types.h"

#ifndef HONE_PTX
#define HONE_PTX

// Threads.

FN int thread_index() {
  __builtin_assume(threadIdx.x < THREADS);
  return threadIdx.x;
}
FN int block_x() { return blockIdx.x; }
FN int block_y() { return blockIdx.y; }
FN int block_z() { return blockIdx.z; }
FN void barrier() { __syncthreads(); }
FN void sync_lanes() { __syncwarp(); }
FN uint shuffle_word(uint value, int mask) { return __shfl_xor_sync(~0u, value, mask); }

FN uint lanes_max(uint value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0u, value);
#else
#pragma unroll
  for (int mask = 1; mask < 32; mask += mask) value = max(value, shuffle_word(value, mask));
  return value;
#endif
}

// From Hopper on, a launch starts while the one before it still runs.
FN void await_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
// Once every block has come this far, the next launch may start.
FN void await_inputs() {
  await_launch();
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Ahead of await_inputs(), lets any load see what was written before the launch that this one overlaps.
FN void see_finished_launches() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
}

// Whether this thread is beyond the first `threads`, and is to end at once. Later barriers do not wait for it.
FN bool is_spare(int threads) { return thread_index() >= threads; }

// Counters in global memory, through which the blocks of one launch wait for each other. These two add one, and return
// the count before that.
FN uint take_ticket(Address counter) {
  uint before;
  asm volatile("atom.relaxed.gpu.global.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
  return before;
}
// It publishes what the block wrote before its last barrier.
FN uint count_block(Address counter) {
  uint before;
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
  return before;
}
// After its next barrier, this block sees what those published.
FN void await_blocks(Address counter, uint blocks) {
  for (uint seen = 0; seen < blocks;)
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
}
FN void reset_counter(Address counter) { asm volatile("st.relaxed.gpu.global.u32 [%0], 0;" ::"l"(counter) : "memory"); }

// Memory. Shared memory is addressed in bytes.

extern __shared__ Words shared_memory[];

template <class T>
FN T& global_at(Address address) {
  return *static_cast<T*>(__cvta_global_to_generic(address));
}
template <class T>
FN T& shared_at(int offset) {
  return *reinterpret_cast<T*>(reinterpret_cast<char*>(shared_memory) + offset);
}
FN uint shared_window(int offset) { return uint(__cvta_generic_to_shared(shared_memory)) + offset; }

template <class T>
FN T load_global(Address address) {
  return global_at<T>(address);
}
// Past the first-level cache, which may be stale until await_inputs().
FN uint load_early(Address address) { return __ldcg(&global_at<uint>(address)); }
template <class T>
FN void store_global(Address address, T value) {
  global_at<T>(address) = value;
}
// The compiler would store vectors word by word.
FN void store_global(Address address, Pair v) {
  asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(address), "r"(v[0]), "r"(v[1]) : "memory");
}
FN void store_global(Address address, Words v) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3])
               : "memory");
}
template <class T>
FN T load_shared(int offset) {
  return shared_at<T>(offset);
}
template <class T>
FN void store_shared(int offset, T value) {
  shared_at<T>(offset) = value;
}
FN uint shared_increment(int offset) { return atomicAdd(&shared_at<uint>(offset), 1u); }

// The address is rounded down to its sector, which keeps a constant offset out of the instruction. With one, ptxas 12.9
// often crashes on sm_120 and sm_121.
FN void prefetch(Address address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address & ~31ull)); }

FN void copy_to_shared(int offset, Address address) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_window(offset)), "l"(address) : "memory");
#else
  store_shared(offset, load_global<Words>(address));
#endif
}

FN void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Four 8x8 matrices of halves. Lane 8m + r gives the offset of row r of matrix m.
FN Words load_matrices(int offset) {
  Words m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_window(offset))
               : "memory");
  return m;
}

// Arithmetic.

// The same number, which the compiler may not take apart. It would keep each part in a register of its own.
FN int pinned(int value) {
  asm("" : "+r"(value));
  return value;
}

FN uint float_bits(float value) { return __float_as_uint(value); }
FN float bits_float(uint bits) { return __uint_as_float(bits); }
FN int nearest(float value) { return __float2int_rn(value); }
FN float fused_multiply_add(float a, float b, float c) { return __fmaf_rn(a, b, c); }
FN int dot_bytes(uint a, uint b, int sum) { return __dp4a(int(a), int(b), sum); }
// Nibble i of the selector, at most 7, says which byte of b:a becomes byte i.
FN uint permute(uint a, uint b, uint selector) { return __byte_perm(a, b, selector); }

FN float power_of_two(float exponent) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(exponent));
  return result;
}

FN uint pack_halves(float low, float high) {
  uint word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
  asm("{ .reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
      : "=r"(word)
      : "f"(low), "f"(high));
#endif
  return word;
}

FN float low_half(uint word) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(static_cast<unsigned short>(word)));
  return result;
}

FN uint subtract_halves(uint a, uint b) {
  uint result;
  asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

FN uint multiply_add_halves(uint a, uint b, uint c) {
  uint result;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// Tensor cores: c[16][8] += a[16][k] b[k][8], in the fragments of mma.m16n8k16 for halves and of mma.m16n8k32 for
// bytes. Turing has only smaller shapes, whose fragments are parts of these.

FN void mma_halves(Quad& c, Words a, uint b0, uint b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"
      " {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(k == 0 ? b0 : b1));
  }
#endif
}

#if __CUDA_ARCH__ >= 800
#define HONE_MMA_BYTES(types)                              \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." types       \
      ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}," \
      " {%0, %1, %2, %3};"                                 \
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])     \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
#else
#define HONE_MMA_BYTES(types)                                                                                    \
  _Pragma("unroll") for (int i = 0; i < 4; ++i) asm("mma.sync.aligned.m8n8k16.row.col.s32." types                \
                                                    ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+r"(c[i % 2 * 2]), \
                                                    "+r"(c[i % 2 * 2 + 1]) : "r"(a[i]), "r"(i < 2 ? b0 : b1))
#endif

FN void mma_signed_bytes(Words& c, Words a, uint b0, uint b1) { HONE_MMA_BYTES("s8.s8"); }
// `a` is unsigned and `b` signed.
FN void mma_mixed_bytes(Words& c, Words a, uint b0, uint b1) { HONE_MMA_BYTES("u8.s8"); }

// Signed bytes, in the fragments of mma.m16n8k16.
FN void mma_16_bytes(Words& c, uint a0, uint a1, uint b) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a0), "r"(a1), "r"(b));
#else
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(c[2 * i]), "+r"(c[2 * i + 1])
        : "r"(i == 0 ? a0 : a1), "r"(b));
  }
#endif
}

#endif
