#pragma once

#include "place/load.h"

namespace hone::place {

// `load`, for an engine. A model on GPUs starts with room for kFirstContext tokens, where more would slow it, and its
// runner can be reloaded. That closes and opens its devices, so the layout must be gone by then.
Loaded load_reloadable(const Graph& graph, const EngineOptions& options, int own_context, const Opener& open = open_api,
                       std::optional<Companion> companion = {});

}  // namespace hone::place
