#include "engine/vision/picture.h"

#include "text/glue.h"

namespace hone {

Picture Picture::decode(std::string_view file) try {
  Picture picture;
  glue::Size size{};
  glue::call("cannot read an image", glue::hone_picture_decode, glue::slice(file), uint64_t{kMostPixels}, &size,
             glue::sink(picture.rgb));
  picture.size = {size.width, size.height};
  return picture;
} catch (const Error& error) {
  throw InvalidRequest("messages", error.what());
}

// Across and then down, rounding in between, as Pillow and torchvision do. An image that is far too narrow goes the
// other way, since it would grow huge in between.
Picture Picture::resized(Size to, VisionTower::Filter filter) const {
  if (to.width != size.width && to.height != size.height && int64_t{to.width} * size.height <= kMostPixels)
    return resized({to.width, size.height}, filter).resized(to, filter);
  Picture picture{to};
  glue::call("cannot resize an image", glue::hone_picture_resize, glue::slice(rgb), glue::Size{size.width, size.height},
             glue::Size{to.width, to.height}, static_cast<uint32_t>(filter), glue::sink(picture.rgb));
  return picture;
}

}  // namespace hone
