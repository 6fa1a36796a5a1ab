// Stands in for ptx.h, and for what CUDA has built in, when Clang compiles a kernel for the emulator.
#pragma once

#define HONE_PTX
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)

#include "access.h"

template <class T, int N>
struct Vector;

#pragma GCC visibility push(default)

int thread_index();
int block_x();
int block_y();
int block_z();
void barrier();
void sync_lanes();
unsigned shuffle_word(unsigned value, int mask);
unsigned lanes_max(unsigned value);
void await_launch();
void await_inputs();
inline void see_finished_launches() {}
bool is_spare(int threads);
unsigned take_ticket(unsigned long long counter);
unsigned count_block(unsigned long long counter);
void await_blocks(unsigned long long counter, unsigned blocks);
void reset_counter(unsigned long long counter);

unsigned shared_increment(int offset);
void prefetch(unsigned long long address);
void copy_to_shared(int offset, unsigned long long address);
void await_copies();
Vector<unsigned, 4> load_matrices(int offset);

inline int pinned(int value) { return value; }
unsigned float_bits(float value);
float bits_float(unsigned bits);
int nearest(float value);
float fused_multiply_add(float a, float b, float c);
int dot_bytes(unsigned a, unsigned b, int sum);
unsigned permute(unsigned a, unsigned b, unsigned selector);
float power_of_two(float exponent);
unsigned pack_halves(float low, float high);
float low_half(unsigned word);
unsigned subtract_halves(unsigned a, unsigned b);
unsigned multiply_add_halves(unsigned a, unsigned b, unsigned c);

void mma_halves(Vector<float, 4>& c, Vector<unsigned, 4> a, unsigned b0, unsigned b1);
void mma_signed_bytes(Vector<unsigned, 4>& c, Vector<unsigned, 4> a, unsigned b0, unsigned b1);
void mma_mixed_bytes(Vector<unsigned, 4>& c, Vector<unsigned, 4> a, unsigned b0, unsigned b1);
void mma_16_bytes(Vector<unsigned, 4>& c, unsigned a0, unsigned a1, unsigned b);

#pragma GCC visibility pop

#ifdef HONE_EMULATED_KERNEL
inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
inline unsigned max(unsigned a, unsigned b) { return a > b ? a : b; }
inline int abs(int a) { return a < 0 ? -a : a; }
inline float min(float a, float b) { return __builtin_fminf(a, b); }
inline float max(float a, float b) { return __builtin_fmaxf(a, b); }
inline float abs(float a) { return __builtin_fabsf(a); }
inline float sqrt(float a) { return __builtin_sqrtf(a); }
inline float exp(float a) { return __builtin_expf(a); }
inline float log(float a) { return __builtin_logf(a); }
#endif
