#pragma once

#include "library/fit.h"
#include "server/host.h"
#include "server/json.h"

namespace hone::app {

// What a model would get and do if it were loaded now with these options: whether it `fits`, its `context`, whether
// that is only `estimated`, whether it `streams` its experts, its `decode_per_s`, and its memory in bytes.
Json expected_of(const ModelFacts& facts, const std::filesystem::path& path, const EngineOptions& options,
                 const MemoryPlan& plan);

// For a model that is not here yet, and so has no settings of its own.
EngineOptions general_options(const ModelHost& host, const ModelFacts& facts);

}  // namespace hone::app
