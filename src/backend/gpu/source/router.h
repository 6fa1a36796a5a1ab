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

#define NO_EXPERT 0xffffffffu

struct Route {
  Router router;
  int tokens;
  int block_tokens;
  Address choices;  // [token][slot]
  // An expert that has no place in the cache is left to the CPU, which is told all the choices.
  bool cached;
  Address places;
  Address host_choices;
  // [entry][1 + block_tokens]: for the block's first entry of each expert, a count and then all those entries. The
  // other entries' lists are empty.
  bool listing;
  Address lists;
};

FN void list_entries(Route job, int first, int count) {
  for (int i = thread_index(); i < count; i += THREADS) {
    Address list = job.lists + Address((first + i) * (1 + job.block_tokens) * 4);
    uint expert = shared_word(FREE_SHARED + i * 4);
    int length = 0;
    bool leads = expert != NO_EXPERT;
    for (int other = 0; other < count && leads; ++other) {
      if (shared_word(FREE_SHARED + other * 4) != expert) continue;
      leads = other >= i;
      if (leads) store_word(list + Address(4 * ++length), uint(first + other));
    }
    store_word(list, uint(length));
  }
}

FN void route(Route job, int block) {
  await_inputs();
  int first = block_y() * job.block_tokens;
  int count = min(job.block_tokens, job.tokens - first);
  for (int own = subgroup_index(); own < count; own += THREADS / LANES) {
    Choices choices = choose_experts(job.router, first + own);
    FOR_UNROLLED (int slot = 0; slot < USED; ++slot) {
      if (lane_index() != slot % LANES) continue;
      Address at = Address(((first + own) * USED + slot) * 8);
      Pair choice = choice_pair(choices, slot);
      if (job.cached) store_pair(job.host_choices + at, choice);
      if (job.cached && load_address(job.places + Address(choice[0] * 8u)) == Address(0)) choice = Pair(NO_EXPERT, 0u);
      store_pair(job.choices + at, choice);
      if (job.listing) store_shared_word(FREE_SHARED + (own * USED + slot) * 4, choice[0]);
    }
  }
  if (!job.listing) return;
  barrier();
  list_entries(job, first * USED, count * USED);
}

struct Group {
  int tokens;
  Address choices;
  int capacity;
  Address lists;  // [expert][capacity]: a count, then that many entries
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
