// Choosing a token's experts, and listing each expert's tokens.
#pragma once

#include "maths.h"

struct Router {
  int experts;  // EXPERTS_EACH for each lane, of which USED are chosen
  bool renormalize;
  Address logits;
  bool scaled;
  Address scales;
};

struct Choices {
  int experts[USED];
  float weights[USED];
};

// Keys are in the order of their logits, and above 0, which marks an expert as taken.
FN uint logit_key(uint bits) { return max((bits & 0x80000000u) != 0u ? ~bits : bits | 0x80000000u, 1u); }
FN float key_logit(uint key) { return bits_float((key & 0x80000000u) != 0u ? key & 0x7fffffffu : ~key); }

// One subgroup calls this, and every lane gets the result. Whatever the logits, the experts exist.
FN Choices choose_experts(Router router, int token) {
  uint keys[EXPERTS_EACH];
  FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i) {
    int expert = i * LANES + lane_index();
    uint bits = load_early(float_at(router.logits, router.experts, token, min(expert, router.experts - 1)));
    keys[i] = expert < router.experts ? logit_key(bits) : 0u;
  }
  Choices choices;
  float top = 0.0f;
  float total = 0.0f;
  FOR_UNROLLED (int slot = 0; slot < USED; ++slot) {
    uint own = 0u;
    int own_expert = 0;
    FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i) {
      if (keys[i] > own) own_expert = i * LANES + lane_index();
      own = max(own, keys[i]);
    }
    uint best = lanes_max(own);
    int expert = int(~lanes_max(own == best ? ~uint(own_expert) : 0u));
    FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i) {
      if (i * LANES + lane_index() == expert) keys[i] = 0u;
    }
    if (slot == 0) top = key_logit(best);
    choices.experts[slot] = expert;
    choices.weights[slot] = power_of_two((key_logit(best) - top) * LOG2_E);
    total += choices.weights[slot];
  }
  if (!router.renormalize) {
    float rest = 0.0f;
    FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i) {
      if (keys[i] != 0u) rest += power_of_two((key_logit(keys[i]) - top) * LOG2_E);
    }
    total += team_sum(rest, LANES);
  }
  FOR_UNROLLED (int slot = 0; slot < USED; ++slot)
    choices.weights[slot] *=
        (router.scaled ? load_float(router.scales + Address(choices.experts[slot] * 4)) : 1.0f) / total;
  return choices;
}

// A choice is stored as a pair: the expert, and its weight.
FN Pair choice_pair(Choices choices, int slot) {
  return Pair(uint(choices.experts[slot]), float_bits(choices.weights[slot]));
}

struct Route {
  Router router;
  int tokens;
  Address choices;  // [token][slot]
};

FN void route(Route job, int block) {
  await_inputs();
  int token = block_y() * (THREADS / LANES) + subgroup_index();
  if (token >= job.tokens) return;
  Choices choices = choose_experts(job.router, token);
  FOR_UNROLLED (int slot = 0; slot < USED; ++slot) {
    if (lane_index() == 0) store_pair(job.choices + Address((token * USED + slot) * 8), choice_pair(choices, slot));
  }
}

struct Group {
  int tokens;
  Address choices;
  int capacity;
  Address lists;  // [expert][capacity]: a count, then the indices of that many choices
};

// A list's order varies from run to run, which changes no result.
FN void group(Group job, int expert) {
  if (thread_index() == 0) store_shared_word(0, 0u);
  await_inputs();
  barrier();
  Address list = job.lists + Address(expert * job.capacity * 4);
  for (int i = thread_index(); i < job.tokens * USED; i += THREADS) {
    if (int(load_word(job.choices + Address(i * 8))) == expert) {
      store_word(list + Address(4u + shared_increment(0) * 4u), uint(i));
    }
  }
  barrier();
  if (thread_index() == 0) store_word(list, shared_word(0));
}
