// op::Hadamard. A thread takes a quad of one row.
#pragma once

#include "packed.h"

struct Hadamard {
  int size;
  Packed x;
  Address factors;
  Packed result;
};

FN void rotate_row(Hadamard job, int block) {
  await_inputs();
  int i = (block * THREADS + thread_index()) * 4;
  int read = min(i, job.x.width - 4);
  Quad x = get_quad(job.x, block_y(), read) * load_quad(job.factors + Address(read * 4));
  put_quad(job.result, block_y(), i, hadamard(job.size, x), i == read);
}
