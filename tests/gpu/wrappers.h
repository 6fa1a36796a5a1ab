// A kernel that calls every function of ptx.h, for twins_test.cpp. Each thread reads 8 words and writes 64 at most.
#pragma once

// Two finite halves, from random bits.
FN uint finite_halves(uint bits) { return bits & 0xfbfffbffu; }
// Small integers, whose sums of products are exact.
FN uint small_halves(uint bits) { return pack_halves(float(int(bits & 31) - 16), float(int(bits >> 8 & 31) - 16)); }
FN Words small_halves(Words w) {
  return Words(small_halves(w[0]), small_halves(w[1]), small_halves(w[2]), small_halves(w[3]));
}

BEGIN_KERNEL
see_finished_launches();
await_inputs();
const int t = thread_index();
const int id = ((block_z() * 2 + block_y()) * 2 + block_x()) * THREADS + t;
const Address in = ARGUMENT(0) + 32 * id;
Address out = ARGUMENT(1) + 256 * id;
const auto put = [&](uint word) {
  store_word(out, word);
  out += 4;
};
const auto put_all = [&](Words words) {
  for (int i = 0; i < 4; ++i) put(words[i]);
};
prefetch(in);
const Words a = load_words(in);
const Words b = load_words(in + 16);
const float eighths = float(int(a[0]) >> 20) * 0.125f;

put(float_bits(power_of_two(eighths * 0.75f)));                             // 0: the only one that may differ a little
put(shuffle_word(a[0], 1 + id / 32 % 31));                                  // 1
put(lanes_max(a[1]));                                                       // 2
put(nearest(eighths));                                                      // 3
put(nearest(bits_float(a[2])));                                             // 4
put(dot_bytes(a[0], a[1], int(a[2]) >> 2));                                 // 5
put(permute(a[0], a[1], a[2] & 0x7777u));                                   // 6
put(pack_halves(eighths * 37.0f * 37.0f, bits_float(a[3] & 0xbfffffffu)));  // 7
put(float_bits(low_half(finite_halves(a[0]))));                             // 8
put(subtract_halves(finite_halves(a[0]), finite_halves(a[1])));             // 9
put(multiply_add_halves(finite_halves(a[0]), finite_halves(a[1]), finite_halves(a[2])));  // 10

Words sums(a[0] >> 8, b[0] >> 8, uint(t), 7u);
mma_signed_bytes(sums, a, b[0], b[1]);
put_all(sums);  // 11
mma_mixed_bytes(sums, a, b[2], b[3]);
put_all(sums);  // 15
Quad floats(eighths, 1.0f, float(t), -2.0f);
mma_halves(floats, small_halves(a), small_halves(b[0]), small_halves(b[1]));
for (int i = 0; i < 4; ++i) put(float_bits(floats[i] + 0.0625f));  // 19

copy_to_shared(16 + 16 * t, in);
if (t == 0) store_shared_word(0, 0u);
await_copies();
barrier();
put_all(load_matrices(16 + 16 * (b[0] % THREADS)));     // 23
store_shared_word(2048 + 4 * shared_increment(0), 1u);  // in any order, each thread gets a place of its own
store_shared_pair(4096 + 8 * t, Pair(a[0], b[0]));
sync_lanes();
put(shared_pair(4096 + 8 * (t ^ 7))[1]);  // 27
barrier();
put(shared_word(0) + shared_word(2048 + 4 * t));  // 28
put(load_early(in + 4));                          // 29
store_pair(out, Pair(a[1], b[2]));                // 30
store_words(out + 8, b);                          // 32
out += 24;
mma_16_bytes(sums, a[2], a[3], b[1]);
put_all(sums);                                                             // 36
put(float_bits(fused_multiply_add(eighths + 0.001f, 1.0001f, -eighths)));  // 40
END_KERNEL
