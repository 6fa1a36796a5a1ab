// Moves a step's inputs and results between the host's memory and the device's.
#pragma once

#include "maths.h"

struct Copy {
  Address from;
  Address to;
  int records;
  int record_bytes;
  int blocks;
};

FN void copy(Copy job, int block) {
  await_inputs();
  int pieces = ceil_div(job.records * (job.record_bytes / 4), 4);
  for (int i = block * THREADS + thread_index(); i < pieces; i += job.blocks * THREADS) {
    store_words(job.to + Address(i) * Address(16), load_words(job.from + Address(i) * Address(16)));
  }
}

// Beside a copy of logits: the highest of each run, or NaN if one is, by which the sampler skips most of them.
struct Maxima {
  Address from;
  Address to;
  int rows;
  int width;
  int run;
  int blocks;
};

FN void find_maxima(Maxima job, int block) {
  await_inputs();
  int runs = ceil_div(job.width, job.run);
  for (int i = block * THREADS + thread_index(); i < job.rows * runs; i += job.blocks * THREADS) {
    // In bits, since a compiler may take floats to be numbers.
    uint highest = 0xff800000u;
    bool broken = false;
    FOR_UNROLLED (int quad = 0; quad < job.run; quad += 4) {
      int first = i % runs * job.run + quad;
      if (first >= job.width) continue;
      Words words = load_words(float_at(job.from, job.width, i / runs, first));
      FOR_UNROLLED (int j = 0; j < 4; ++j) {
        if (first + j >= job.width) continue;
        broken = broken || (words[j] & 0x7fffffffu) > 0x7f800000u;
        if (bits_float(words[j]) > bits_float(highest)) highest = words[j];
      }
    }
    store_word(float_at(job.to, runs, i / runs, i % runs), broken ? 0x7fc00000u : highest);
  }
}
