#pragma once

#include <optional>

#include "hone/error.h"
#include "hone/request.h"
#include "server/json.h"

namespace hone {

// What messages hold besides text. Images come inside the request: Hone fetches no URL, and opens no path.

// Appends a part that is not text, as any protocol spells it. What the model cannot be shown becomes a short note.
void append_attachment(Message& message, const Field& part);
// Ollama's list, which stands before the text.
void prepend_images(Message& message, const Field& images);

// Checks the last user message, of which a note would have the model invent what it holds. Refuses a sound, a video, a
// file and a link to an image. If it has an image, returns the refusal for a model that cannot see. A tool's result is
// not checked, nor the user message right after one, where agents put the images that tools return.
[[nodiscard]] std::optional<InvalidRequest> check_new_attachments(const Field& messages);
// The same for Ollama's list.
[[nodiscard]] std::optional<InvalidRequest> check_new_images(const Field& images);

// For a model that cannot see.
void replace_images_by_notes(Conversation& conversation);

}  // namespace hone
