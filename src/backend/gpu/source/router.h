// Choosing a token's experts, and listing each expert's tokens.
#pragma once

#include "maths.h"

struct Router {
  int experts;  // EXPERTS_EACH for each lane, of which USED are chosen
  bool renormalize;
  Address logits;
  bool scaled;
  Address scales;
  bool sigmoids;  // these four as in op::Moe::Sigmoids
  Address bias;
  int groups;
  int groups_used;
};

#define MOST_GROUPS 16

// Keys are in the order of their logits, and above 0, which marks an expert as taken.
FN uint logit_key(uint bits) { return max((bits & 0x80000000u) != 0u ? ~bits : bits | 0x80000000u, 1u); }
FN float key_logit(uint key) { return bits_float((key & 0x80000000u) != 0u ? key & 0x7fffffffu : ~key); }

struct ExpertKeys {
  uint keys[EXPERTS_EACH];
};

FN int expert_group(Router router, int i) { return (i * LANES + lane_index()) / (router.experts / router.groups); }

// The sum of its best two.
FN float group_score(Router router, ExpertKeys own, int group) {
  uint best = 0u;
  uint second = 0u;
  FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i) {
    uint key = expert_group(router, i) == group ? own.keys[i] : 0u;
    second = max(second, min(best, key));
    best = max(best, key);
  }
  uint top = lanes_max(best);
  uint winner = lanes_max(best == top ? uint(lane_index()) : 0u);
  return key_logit(top) + key_logit(lanes_max(uint(lane_index()) == winner ? second : best));
}

FN void drop_groups(Router router, INOUT(ExpertKeys) own) {
  uint scores[MOST_GROUPS];
  FOR_UNROLLED (int group = 0; group < MOST_GROUPS; ++group)
    scores[group] = group < router.groups ? logit_key(float_bits(group_score(router, own, group))) : 0u;
  uint dropped = 0u;
  FOR_UNROLLED (int group = 0; group < MOST_GROUPS; ++group) {
    int rank = 0;
    FOR_UNROLLED (int other = 0; other < MOST_GROUPS; ++other)
      rank += scores[other] > scores[group] || (scores[other] == scores[group] && other < group) ? 1 : 0;
    if (rank >= router.groups_used) dropped |= 1u << group;
  }
  FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i) {
    if ((dropped >> min(expert_group(router, i), MOST_GROUPS) & 1u) != 0u) own.keys[i] = 0u;
  }
}

// One subgroup calls this. Whatever the logits, the experts exist. Each slot has 16 bytes of shared memory from `at`
// on, which are for lane slot % LANES to read with `chosen`. Returns the sum that the weights are to be divided by. The
// loop is rolled, since code that runs once is fetched more slowly than it runs.
FN float choose_experts(Router router, int token, int at) {
  ExpertKeys left;
  FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i) {
    int expert = i * LANES + lane_index();
    uint bits = load_early(float_at(router.logits, router.experts, token, min(expert, router.experts - 1)));
    if (router.sigmoids)
      bits = float_bits(sigmoid(bits_float(bits)) +
                        load_float(router.bias + Address(min(expert, router.experts - 1) * 4)));
    left.keys[i] = expert < router.experts ? logit_key(bits) : 0u;
  }
  if (router.groups_used < router.groups) drop_groups(router, left);
  float top = 0.0f;
  float total = 0.0f;
  FOR_ROLLED (int slot = 0; slot < USED; ++slot) {
    uint own = 0u;
    FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i) own = max(own, left.keys[i]);
    uint first = 0u;  // of this lane's experts with that key, inverted
    FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i)
      first = max(first, left.keys[i] == own ? ~uint(i * LANES + lane_index()) : 0u);
    uint best = lanes_max(own);
    uint expert = ~lanes_max(own == best ? first : 0u);
    FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i) {
      if (uint(i * LANES + lane_index()) == expert) left.keys[i] = 0u;
    }
    if (slot == 0) top = key_logit(best);
    float weight = power_of_two((key_logit(best) - top) * LOG2_E);
    // A weight of 0 would mark a choice as the CPU's.
    if (router.sigmoids)
      weight =
          max(sigmoid(bits_float(load_early(float_at(router.logits, router.experts, token, int(expert))))), 1e-20f);
    total += weight;
    if (lane_index() == slot % LANES) store_shared_pair(at + slot * 16, Pair(expert, float_bits(weight)));
  }
  if (router.renormalize) return total;
  if (router.sigmoids) return 1.0f;
  float rest = 0.0f;
  FOR_UNROLLED (int i = 0; i < EXPERTS_EACH; ++i) {
    if (left.keys[i] != 0u) rest += power_of_two((key_logit(left.keys[i]) - top) * LOG2_E);
  }
  return total + team_sum(rest, LANES);
}

// A choice is a pair: the expert, and its weight.
FN Pair chosen(Router router, int at, float total) {
  Pair choice = shared_pair(at);
  float scale = router.scaled ? load_float(router.scales + Address(choice[0] * 4u)) : 1.0f;
  return Pair(choice[0], float_bits(bits_float(choice[1]) * (scale / total)));
}

#define NO_EXPERT 0xffffffffu

struct Route {
  Router router;
  int tokens;
  int block_tokens;
  Address choices;  // [token][slot]
  // The CPU is told all the choices, and which are its own. Places are as in kernels/records.h.
  bool cached;
  Address places;
  uint bus_turns;  // of a token's experts that may go either way, a bit for each that the device takes
  Address host_choices;
  // [entry][1 + block_tokens]: for the block's first entry of each expert, a count and then all those entries. The
  // other entries' lists are empty.
  bool listing;
  Address lists;
};

#define EITHER_WAY 2u
#define FOR_CPU 0x80000000u

FN bool is_for_cpu(Route job, int slots_at, int slot) {
  uint turn = 0u;
  FOR_UNROLLED (int other = 0; other < USED; ++other) {
    uint marks = load_word(job.places + Address(shared_word(slots_at + other * 16) * 8u));
    if (other < slot && (marks & EITHER_WAY) != 0u) ++turn;
  }
  Address place = load_address(job.places + Address(shared_word(slots_at + slot * 16) * 8u));
  return place == Address(0) || ((uint(place) & EITHER_WAY) != 0u && (job.bus_turns >> turn % 32u & 1u) == 0u);
}

// Shared memory holds each entry's expert, and then 16 bytes for each to choose it in.
FN void list_entries(Route job, int first, int count) {
  for (int i = thread_index(); i < count; i += THREADS) {
    Address list = job.lists + Address((first + i) * (1 + job.block_tokens) * 4);
    uint expert = shared_word(FREE_SHARED + i * 4);
    int length = 0;
    bool leads = expert != NO_EXPERT;
    for (int token = 0; token < count; token += USED) {
      int same = -1;
      FOR_UNROLLED (int slot = 0; slot < USED; ++slot) {
        if (shared_word(FREE_SHARED + (token + slot) * 4) == expert) same = token + slot;
      }
      leads = leads && (same < 0 || same >= i);
      if (leads && same >= 0) store_word(list + Address(4 * ++length), uint(first + same));
    }
    store_word(list, uint(length));
  }
}

FN void route(Route job, int block) {
  await_inputs();
  int first = block_y() * job.block_tokens;
  int count = min(job.block_tokens, job.tokens - first);
  for (int own = subgroup_index(); own < count; own += THREADS / LANES) {
    int slots_at = FREE_SHARED + (ceil_div(job.block_tokens * USED, 4) + own * USED) * 16;
    float total = choose_experts(job.router, first + own, slots_at);
    sync_lanes();
    for (int slot = lane_index(); slot < USED; slot += LANES) {
      Address at = Address(((first + own) * USED + slot) * 8);
      Pair choice = chosen(job.router, slots_at + slot * 16, total);
      bool for_cpu = job.cached && is_for_cpu(job, slots_at, slot);
      if (job.cached) store_pair(job.host_choices + at, Pair(choice[0] | (for_cpu ? FOR_CPU : 0u), choice[1]));
      if (for_cpu) choice = Pair(NO_EXPERT, 0u);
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
