#pragma once

#include "server/protocols.h"
#include "server/server.h"

namespace hone {

// The model that the body names.
Lease lease_for(const RouteCall& call);

// Answers streamed or whole. What the engine refuses is thrown before any header goes out.
HttpResponse generate(const RouteCall& call, Lease lease, Exchange exchange, bool streamed);

}  // namespace hone
