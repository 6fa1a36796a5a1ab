#include "server/attachments.h"

#include "base/base64.h"
#include "format/names.h"
#include "server/common_fields.h"
#include "text/characters.h"

namespace hone {
namespace {

constexpr std::string_view kBlindNote = "[An image was here. This model cannot see images.]";

// The field that has an image's bytes, or should.
Field image_source(const Field& part) {
  const Field source = part["image_url"] | part["source"] | part["image"];
  if (source.is_object()) return source["data"] | source["url"] | source;
  return source | part["data"] | part;
}

// Of a data URL, or of bare base64. Nothing for a link or an id.
std::optional<std::string_view> base64_in(const Field& source) {
  if (!source.is_text()) return std::nullopt;
  const std::string_view text = trim(source.json().get_ref<const std::string&>());
  const std::string start = lower_case(text.substr(0, 256));
  if (start.starts_with("data:")) return text.substr(std::min(text.find(','), text.size() - 1) + 1);
  return start.find_first_of(":.\\") == std::string::npos ? std::optional(text) : std::nullopt;
}

// One that is not base64 is refused later, if the model can see.
Image image_at(size_t position, std::string_view base64) {
  return {std::make_shared<const std::string>(from_base64(base64).value_or("")), position};
}

InvalidRequest check_image(const Field& part, const Field& source) {
  if (!base64_in(source)) part.refuse("is a link to an image, and Hone fetches none; send the image itself, in base64");
  return {part.path(), part.path() + " is an image, and this model reads only text; send the message without it"};
}

bool is_tool_result(const Field& item) {
  const Field type = item["type"];
  return item["role"] == "tool" || type == "tool_result" || (type.is_text() && type.text().ends_with("call_output"));
}

std::optional<InvalidRequest> check_part(const Field& part) {
  if (part.is_text() || part["text"]) return std::nullopt;
  const std::string type = part["type"].text();
  if (type == "document" && part["source"]["type"] == "text") return std::nullopt;
  const Field source = contains(type, "image") ? image_source(part) : part["type"];
  const std::string kind =
      lower_case(source.is_text() ? source.json().get_ref<const std::string&>().substr(0, 12) : "");
  for (const std::string medium : {"audio", "video"}) {
    if (contains(type, medium) || kind.starts_with("data:" + medium))
      part.refuse(fmt::format("is {}, which Hone does not read; send text or images instead", medium));
  }
  if (contains(type, "file") || contains(type, "document"))
    part.refuse("is not text, nor an image; send its text instead");
  return contains(type, "image") ? std::optional(check_image(part, source)) : std::nullopt;
}

}  // namespace

void append_attachment(Message& message, const Field& part) {
  if (!contains(part["type"].text(), "image"))
    return append_text(message, "[An attachment was here. This model cannot read it.]");
  const std::optional<std::string_view> base64 = base64_in(image_source(part));
  if (!base64 || (message.role != Role::user && message.role != Role::tool))
    return append_text(message, "[An image was here. It could not be shown.]");
  message.images.push_back(image_at(message.content.size(), *base64));
}

void prepend_images(Message& message, const Field& images) {
  if (message.role != Role::user && message.role != Role::tool) return;
  std::vector<Image> first;
  for (const Field& image : images.items()) first.push_back(image_at(0, base64_in(image).value_or("")));
  message.images.insert(message.images.begin(), first.begin(), first.end());
}

std::optional<InvalidRequest> check_new_attachments(const Field& messages) {
  if (!messages.is_list()) return std::nullopt;
  const std::vector<Field> all = messages.items();
  const auto last = std::find_if(all.rbegin(), all.rend(), [](const Field& item) { return item["role"] == "user"; });
  if (last == all.rend() || (last + 1 != all.rend() && is_tool_result(last[1]))) return std::nullopt;
  std::optional<InvalidRequest> first = check_new_images((*last)["images"]);
  const Field content = (*last)["content"];
  for (const Field& part : content.is_list() ? content.items() : std::vector<Field>()) {
    if (part.is_object() && is_tool_result(part)) break;
    if (std::optional<InvalidRequest> refusal = check_part(part); !first) first = std::move(refusal);
  }
  return first;
}

std::optional<InvalidRequest> check_new_images(const Field& images) {
  std::optional<InvalidRequest> first;
  for (const Field& image : images.items()) {
    if (InvalidRequest refusal = check_image(image, image); !first) first = std::move(refusal);
  }
  return first;
}

void replace_images_by_notes(Conversation& conversation) {
  for (Message& message : conversation.messages) {
    if (message.images.empty()) continue;
    const std::string text = std::exchange(message.content, {});
    size_t from = 0;
    for (const Image& image : std::exchange(message.images, {})) {
      append_text(message.content, std::string_view(text).substr(from, image.position - from));
      append_text(message.content, kBlindNote);
      from = image.position;
    }
    append_text(message.content, std::string_view(text).substr(from));
  }
}

}  // namespace hone
