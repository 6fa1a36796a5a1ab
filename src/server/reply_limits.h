// The fields that limit a reply. Clients mix those of OpenAI, Anthropic, llama-server, Ollama, vLLM and SGLang on any
// route, so each is honoured or refused on all of them.
#pragma once

#include "server/json.h"
#include "server/protocols.h"

namespace hone {

// Adds the token limits, stop strings, answer's schema or grammar, choices and reasoning budget among `fields` to the
// exchange's request, whose prompt is already set. Of several limits the tightest holds.
void read_limits(const Field& fields, Exchange& exchange);

// Holds the answer to `schema`: an object, or its text. Does nothing if that is absent.
void limit_to_schema(const Field& schema, Exchange& exchange);
// To any JSON object, as `field` asks, unless a schema says more.
void limit_to_object(const Field& field, Exchange& exchange);

}  // namespace hone
