#pragma once

#include "hone/request.h"
#include "server/json.h"

namespace hone {

// What is left out stays unset.
Sampling read_sampling(const Field& fields);

// As llama-server shows its settings. Every number but the seed must be set.
Json sampling_json(const Sampling& sampling);

}  // namespace hone
