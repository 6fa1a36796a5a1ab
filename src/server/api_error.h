#pragma once

#include <string>
#include <string_view>

#include "server/http.h"

namespace hone {

// The code of a 503 that waiting for a model to load will not end.
constexpr std::string_view kModelFailed = "model_failed";

// A refusal or failure, before it takes a protocol's shape.
struct ApiError {
  int status = 400;
  std::string message;
  std::string field;
  std::string code;
  int prompt_tokens = 0;  // these two are of a prompt that is too long
  int context = 0;

  // From the exception being handled.
  static ApiError current();

  [[nodiscard]] std::string openai_body() const;
  [[nodiscard]] std::string anthropic_body() const;
  [[nodiscard]] std::string ollama_body() const;
  // In the shape of the protocol that `request` speaks.
  [[nodiscard]] HttpResponse response(const HttpRequest& request) const;
};

}  // namespace hone
