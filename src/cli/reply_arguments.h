#pragma once

#include "cli/arguments.h"
#include "engine/request_defaults.h"

namespace hone {

// Sampling, reasoning and the limits of a reply.
void declare_reply_options(Arguments& arguments, RequestDefaults& defaults);

}  // namespace hone
