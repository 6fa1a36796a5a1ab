// The causal convolution. A thread takes four channels of one sequence, for SLICE_TOKENS of its tokens.
// If there are several slices, they are no shorter than the taps, so only the first reads the recurrent state.
#pragma once

#include "packed.h"
#include "tables.h"

struct Conv1d {
  int channels;
  Packed x;
  Address weights;  // [tap][channel], and then the bias
  bool activated;
  Packed result;
  Address sequences;
  uint state_at;  // [TAPS - 1][channel], oldest first
};

FN Quad past_input(Conv1d job, SequenceRecord sequence, int index, int channel) {
  if (index >= 0) return get_quad(job.x, sequence.row + index, channel);
  return load_quad(float_at(sequence.state + Address(job.state_at), job.channels, TAPS - 1 + index, channel));
}

FN void conv1d(Conv1d job, int block) {
  SequenceRecord sequence = load_sequence(job.sequences, block_y());
  int channel = min((block * THREADS + thread_index()) * 4, job.channels - 4);
  int first = block_z() * SLICE_TOKENS;
  Quad weights[TAPS];
  Quad window[TAPS];
  Quad bias = load_quad(float_at(job.weights, job.channels, TAPS, channel));
  FOR_UNROLLED (int tap = 0; tap < TAPS; ++tap)
    weights[tap] = load_quad(float_at(job.weights, job.channels, tap, channel));
  FOR_UNROLLED (int tap = 0; tap < TAPS - 1; ++tap) {
    prefetch(float_at(sequence.state + Address(job.state_at), job.channels, tap, channel));
  }
  await_inputs();
  if (first >= sequence.tokens || (block * THREADS + thread_index()) * 4 >= job.channels) return;

  FOR_UNROLLED (int tap = 1; tap < TAPS; ++tap) window[tap] = past_input(job, sequence, first + tap - TAPS, channel);
  Quad inputs[SLICE_TOKENS];
  FOR_UNROLLED (int i = 0; i < SLICE_TOKENS; ++i) {
    if (first + i < sequence.tokens) inputs[i] = past_input(job, sequence, first + i, channel);
  }
  if (first == 0) {
    Quad last[TAPS];
    FOR_UNROLLED (int tap = 1; tap < TAPS; ++tap)
      last[tap] = past_input(job, sequence, sequence.certain + tap - TAPS, channel);
    FOR_UNROLLED (int tap = 1; tap < TAPS; ++tap) {
      store_quad(float_at(sequence.state + Address(job.state_at), job.channels, tap - 1, channel), last[tap]);
    }
  }
  FOR_UNROLLED (int i = 0; i < SLICE_TOKENS; ++i) {
    if (first + i >= sequence.tokens) break;
    Quad sum = bias;
    FOR_UNROLLED (int tap = 0; tap < TAPS; ++tap) {
      window[tap] = tap + 1 < TAPS ? window[(tap + 1) % TAPS] : inputs[i];
      sum = sum + weights[tap] * window[tap];
    }
    put_quad(job.result, sequence.row + first + i, channel, job.activated ? silu(sum) : sum, true);
  }
}
