#pragma once

#include "models/builder.h"

namespace hone {

// The rows that the hashes of the latest n-grams pick from the current layer's table, end to end.
Value ngram_embedding(Builder& builder);

// Of the longest of those.
int ngram_length(const Config& config);

}  // namespace hone
