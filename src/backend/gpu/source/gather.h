// op::Gather. A thread takes a quad of one row.
#pragma once

#include "packed.h"

struct Gather {
  int run;
  int terms;
  Packed x;
  Address from;  // as floats
  Packed result;
};

FN void gather(Gather job, int block) {
  await_inputs();
  int i = (block * THREADS + thread_index()) * 4;
  if (i >= job.result.width) return;
  Quad sum = Quad(0.0f);
  for (int term = 0; term < job.terms; ++term) {
    int source = int(load_float(job.from + Address((i / job.run * job.terms + term) * 4)));
    sum = sum + get_quad(job.x, block_y(), source * job.run + i % job.run);
  }
  put_quad(job.result, block_y(), i, sum, true);
}
