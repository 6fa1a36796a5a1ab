#include "server/api_error.h"

#include <fmt/core.h>

#include "hone/error.h"
#include "server/json.h"
#include "server/model_names.h"

namespace hone {
namespace {

const char* error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

ApiError ApiError::current() {
  try {
    throw;
  } catch (const UnknownModel& error) {
    return {404, error.what(), error.field, "model_not_found"};
  } catch (const InvalidRequest& error) {
    const std::string message = error.what();
    const bool named = message.find(error.field) != std::string::npos;
    return {400, named ? message : fmt::format("{}: {}", error.field, message), error.field};
  } catch (const ContextOverflow& error) {
    // Agents decide to compact by matching Anthropic's words or OpenAI's, so both are here.
    return {
        400,          fmt::format("{}. This model's maximum context length is {} tokens.", error.what(), error.limit),
        "",           "context_length_exceeded",
        error.tokens, error.limit};
  } catch (const ModelChanged& error) {
    return {503, error.what(), "", std::string(kModelFailed)};
  } catch (const QueueFull& error) {
    return {429, error.what(), "", "rate_limit_exceeded"};
  } catch (const std::exception& error) {
    return {500, error.what(), "", "server_error"};
  }
}

std::string ApiError::openai_body() const {
  Json error{{"message", message}, {"type", error_type(status)}, {"param", or_null(field)}, {"code", or_null(code)}};
  if (context > 0) error.update({{"n_prompt_tokens", prompt_tokens}, {"n_ctx", context}});  // as in llama-server
  return to_text({{"error", std::move(error)}});
}

std::string ApiError::anthropic_body() const {
  return to_text({{"type", "error"}, {"error", {{"type", error_type(status)}, {"message", message}}}});
}

std::string ApiError::ollama_body() const { return to_text({{"error", message}}); }

HttpResponse ApiError::response(const HttpRequest& request) const {
  const bool anthropic = request.path.starts_with("/v1/messages") || request.path.starts_with("/messages") ||
                         !request.header("anthropic-version").empty();
  const bool ollama = request.path.starts_with("/api/") && !request.path.starts_with("/api/v1/");
  HttpResponse response{status, ollama ? ollama_body() : anthropic ? anthropic_body() : openai_body()};
  if (status == 429 || status == 503) response.headers["Retry-After"] = "1";
  return response;
}

}  // namespace hone
