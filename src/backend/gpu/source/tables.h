// What the host tells kernels about a step. backend/gpu/kernels/records.h has the same records, and says what they
// mean.
#pragma once

#include "maths.h"

#define PAGE_TOKENS 64

struct TokenRecord {
  Address page;
  int place;
  int slot;
  int splits;
  int slot_stride;
  int position;
  int pages;
};

FN TokenRecord load_token(Address table, int index) {
  Words a = load_words(table + Address(index * 32));
  Words b = load_words(table + Address(index * 32 + 16));
  TokenRecord token = {as_address(a[0], a[1]), int(a[2]), int(a[3]), int(b[0]), int(b[1]), int(b[2]), int(b[3])};
  return token;
}

struct SequenceRecord {
  Address state;
  int row;
  int tokens;
  int certain;  // not drafted
};

FN SequenceRecord load_sequence(Address table, int index) {
  Words a = load_words(table + Address(index * 16));
  SequenceRecord sequence = {as_address(a[0], a[1]), int(a[2]), int(a[3] & 0xffffu),
                             int((a[3] & 0xffffu) - (a[3] >> 16))};
  return sequence;
}

struct SplitRecord {
  int row;
  int tokens;
  int position;
  int slot;
  int first_page;
  int last_page;
  int pages;
  int reach;
};

FN SplitRecord load_split(Address table, int index) {
  Words a = load_words(table + Address(index * 32));
  Words b = load_words(table + Address(index * 32 + 16));
  SplitRecord split = {int(a[0]), int(a[1]), int(a[2]), int(a[3]), int(b[0]), int(b[1]), int(b[2]), int(b[3])};
  return split;
}
