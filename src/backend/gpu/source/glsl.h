// The Vulkan prelude: what cuda.h gives kernels, in GLSL. The device defines PUSHED_ARGUMENTS and says what it has;
// without those options, nothing here goes beyond Vulkan 1.2 as MoltenVK has it.
//
// Barriers order shared memory alone: within a launch, no thread may read global memory that another has written.
#pragma once

// clang-format off
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_null_initializer : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#if HAS_HALVES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#if HAS_BYTE_DOT
#extension GL_EXT_integer_dot_product : require
#endif
#if HAS_MATRICES
#extension GL_KHR_cooperative_matrix : require
#pragma use_vulkan_memory_model
#endif

// Left to themselves, some drivers round halves towards zero, flush small ones, and assume that there are no NaNs.
#if ROUNDS_HALVES
spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE
#endif
#if KEEPS_TINY_HALVES
spirv_execution_mode(capabilities = [4464], 4459, 16);  // DenormPreserve
#endif
#if KEEPS_NANS
spirv_execution_mode(capabilities = [4466], 4461, 32);  // SignedZeroInfNanPreserve
#endif

#define FN
#if IS_SOFTWARE
#define FOR_UNROLLED FOR_ROLLED  // it would take several times as long to compile
#else
#define FOR_UNROLLED [[unroll]] for
#endif
#define FOR_ROLLED [[dont_unroll]] for
#define INOUT(Type) inout Type
#define Address uint64_t
#define Quad vec4
#define Words uvec4
#define Pair uvec2

#define POINTER(Name, Type, bytes) \
  layout(buffer_reference, std430, buffer_reference_align = bytes) buffer Name { Type value; }
POINTER(BytePointer, uint8_t, 1);
POINTER(ShortPointer, uint16_t, 2);
POINTER(WordPointer, uint, 4);
POINTER(PairPointer, Pair, 8);
POINTER(WordsPointer, Words, 16);
POINTER(AddressPointer, Address, 8);

layout(local_size_x = THREADS) in;
layout(push_constant) uniform Pushed { Address pushed_arguments[PUSHED_ARGUMENTS]; Address other_arguments; };
shared Words shared_memory[max((SHARED_BYTES + 15) / 16, 1)];
// clang-format on

Address argument_at(int index) {
  if (ARGUMENTS <= PUSHED_ARGUMENTS || index < PUSHED_ARGUMENTS) return pushed_arguments[index];
  return AddressPointer(other_arguments + 8 * (index - PUSHED_ARGUMENTS)).value;
}
#define ARGUMENT(index) argument_at(index)
#define BEGIN_KERNEL void main() {
#define END_KERNEL }

// Threads. Vulkan does not say which invocations form a subgroup, so they are numbered by their subgroups.

int thread_index() { return int(gl_SubgroupID * LANES + (gl_SubgroupInvocationID & (LANES - 1))); }
int block_x() { return int(gl_WorkGroupID.x); }
int block_y() { return int(gl_WorkGroupID.y); }
int block_z() { return int(gl_WorkGroupID.z); }
void sync_lanes() {
#if IS_SOFTWARE
  // Lavapipe's lanes are always in step, and it would count a subgroup's barrier as one of the whole block's.
  memoryBarrier(gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
#else
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
#endif
}
uint shuffle_word(uint value, int mask) { return subgroupShuffleXor(value, uint(mask)); }
uint lanes_max(uint value) { return subgroupMax(value); }
void await_inputs() {}

// Memory.

uint load_short(Address at) { return uint(ShortPointer(at).value); }
uint load_word(Address at) { return WordPointer(at).value; }
uint load_early(Address at) { return load_word(at); }
Pair load_pair(Address at) { return PairPointer(at).value; }
Words load_words(Address at) { return WordsPointer(at).value; }
void store_byte(Address at, uint value) { BytePointer(at).value = uint8_t(value); }
void store_short(Address at, uint value) { ShortPointer(at).value = uint16_t(value); }
void store_word(Address at, uint value) { WordPointer(at).value = value; }
void store_pair(Address at, Pair value) { PairPointer(at).value = value; }
void store_words(Address at, Words value) { WordsPointer(at).value = value; }

uint shared_word(int at) { return shared_memory[at >> 4][at >> 2 & 3]; }
Pair shared_pair(int at) { return Pair(shared_memory[at >> 4][at >> 2 & 2], shared_memory[at >> 4][at >> 2 & 2 | 1]); }
Words shared_words(int at) { return shared_memory[at >> 4]; }
void store_shared_word(int at, uint value) { shared_memory[at >> 4][at >> 2 & 3] = value; }
void store_shared_pair(int at, Pair value) {
  shared_memory[at >> 4][at >> 2 & 2] = value[0];
  shared_memory[at >> 4][at >> 2 & 2 | 1] = value[1];
}
void store_shared_words(int at, Words value) { shared_memory[at >> 4] = value; }
uint shared_increment(int at) {
  return atomicAdd(shared_memory[at >> 4][at >> 2 & 3], 1u, gl_ScopeWorkgroup, 0, gl_SemanticsRelaxed);
}

void prefetch(Address at) {}
void see_finished_launches() {}
void copy_to_shared(int offset, Address at) { store_shared_words(offset, load_words(at)); }
void await_copies() {}

// Arithmetic.

int pinned(int value) { return value; }
uint float_bits(float value) { return floatBitsToUint(value); }
float bits_float(uint bits) { return uintBitsToFloat(bits); }
int nearest(float value) { return int(roundEven(value)); }
float power_of_two(float exponent) { return exp2(exponent); }

#if HAS_HALVES
uint pack_halves(float low, float high) { return packFloat2x16(f16vec2(low, high)); }
vec2 both_halves(uint word) { return vec2(unpackFloat2x16(word)); }
#else
uint pack_halves(float low, float high) { return packHalf2x16(vec2(low, high)); }
vec2 both_halves(uint word) { return unpackHalf2x16(word); }
#endif
float low_half(uint word) { return both_halves(word)[0]; }

ivec4 signed_bytes(uint word) { return ivec4(word) << ivec4(24, 16, 8, 0) >> 24; }

int dot_bytes(uint a, uint b, int sum) {
#if HAS_BYTE_DOT
  return sum + dotPacked4x8EXT(int(a), int(b));
#else
  const ivec4 products = signed_bytes(a) * signed_bytes(b);
  return sum + products[0] + products[1] + products[2] + products[3];
#endif
}

uint look_up(Words table, uint codes) {
  uint result = 0u;
  FOR_UNROLLED (int shift = 0; shift < 32; shift += 8) {
    const uint code = codes >> shift;
    const Pair side = (code & 8u) == 0u ? table.xy : table.zw;
    result |= bitfieldExtract((code & 4u) == 0u ? side[0] : side[1], int(code & 3u) * 8, 8) << shift;
  }
  return result;
}

Pair scale_bytes(uint bytes, int zero, float scale, float offset) {
#if HAS_HALVES
  // A byte under 0x64 is the half 1024 + byte.
  const uint raised = bytes ^ 0x80808080u;
  const Pair spread = Pair(raised & 0xffffu, raised >> 16);
  Pair halves = (spread | spread << 8) & 0x00ff00ffu | 0x64006400u;
  FOR_UNROLLED (int i = 0; i < 2; ++i) {
    precise f16vec2 levels = unpackFloat2x16(halves[i]) - float16_t(1152 + zero);
    halves[i] = packFloat2x16(fma(levels, f16vec2(scale), f16vec2(-offset)));
  }
  return halves;
#else
  const Quad values = Quad(signed_bytes(bytes) - zero) * scale - offset;
  return Pair(pack_halves(values[0], values[1]), pack_halves(values[2], values[3]));
#endif
}

#include "glsl_tiles.h"
