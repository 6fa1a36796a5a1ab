#pragma once

#include <span>

#include "hone/embedding.h"
#include "hone/request.h"

namespace hone {

// The size of the prompt's text.
size_t prompt_bytes(const Request& request);

// Each throws InvalidRequest, naming the field.
void validate_prompt(const Request& request);
void validate_options(const Request& request, int vocabulary);
void validate_tokens(std::span<const Token> prompt, int vocabulary, const std::string& field = "prompt");
void validate_embedding(const EmbeddingRequest& request, int dimensions);
void validate_rerank(const RerankRequest& request);

}  // namespace hone
