#include "base/video_memory.h"

namespace hone {

size_t dedicated_video_memory(uint32_t /*vendor*/, uint32_t /*device*/) { return 0; }  // Apple Silicon sets none aside

}  // namespace hone
