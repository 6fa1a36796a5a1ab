// A chain: kernels that depend on each other, in one launch. Each is a *link*, and has a run of the blocks. A link's
// await_inputs() waits until all the blocks of the link before it have ended, so its weights are on their way by then,
// on any chip.
//
// Blocks are numbered by tickets, in the order in which they start. So a block only ever waits for some that are
// running, and CUDA promises that those go on. The last to end resets the counters.
//
// Argument 0 is the address of the counters: the tickets, and then each link's blocks that have ended. Argument 1 + i
// is the ticket after link i's last. A link has one token, so its blocks lie along x.
#pragma once

constexpr int kCounterBytes = 128;  // a cache line each

// What a block has found out about itself lies at the end of shared memory.
constexpr int kCountersAt = SHARED_BYTES - 32;
constexpr int kAwaitedAt = kCountersAt + 8;
constexpr int kPlaceAt = kCountersAt + 16;  // its link, and its x

FN Address ended_blocks(Address counters, int link) { return counters + (1 + link) * kCounterBytes; }
FN uint first_ticket(const Arguments& arguments, int link) { return link == 0 ? 0u : uint(ARGUMENT(link)); }
FN uint blocks_of(const Arguments& arguments, int link) {
  return first_ticket(arguments, link + 1) - first_ticket(arguments, link);
}

// As after a launch, all but the link before it have ended when a block starts. Returns the block's link.
FN int enter_chain(const Arguments& arguments) {
  if (thread_index() == 0) {
    const uint ticket = take_ticket(ARGUMENT(0));
    FOR_UNROLLED (int link = 0; link < LINKS; ++link) {
      const uint own = ticket - first_ticket(arguments, link);
      if (own >= blocks_of(arguments, link)) continue;
      store_shared_pair(kPlaceAt, Pair(link, own));
      store_shared_words(kCountersAt, Words(uint(ARGUMENT(0)), uint(ARGUMENT(0) >> 32),
                                            link > 0 ? blocks_of(arguments, link - 1) : 0u, 0u));
      if (link > 1) await_blocks(ended_blocks(ARGUMENT(0), link - 2), blocks_of(arguments, link - 2));
    }
  }
  barrier();
  const int link = int(shared_word(kPlaceAt));
  if (link > 0) await_launch();
  return link;
}

FN void await_link(int link) {
  if (link > 0) {
    if (thread_index() == 0) {
      const Pair counters = shared_pair(kCountersAt);
      await_blocks(ended_blocks(Address(counters[1]) << 32 | counters[0], link - 1), shared_word(kAwaitedAt));
    }
    barrier();
  }
  await_inputs();
}

FN void leave_link(const Arguments& arguments, int link) {
  barrier();
  if (thread_index() != 0) return;
  const bool last = count_block(ended_blocks(ARGUMENT(0), link)) + 1 == blocks_of(arguments, link);
  if (link + 1 < LINKS || !last) return;
  FOR_UNROLLED (int counter = 0; counter <= LINKS; ++counter) reset_counter(ARGUMENT(0) + counter * kCounterBytes);
}
