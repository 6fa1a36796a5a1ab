#pragma once

namespace hone {

// Follows the brackets of a JSON text.
class JsonNesting {
 public:
  // Returns how many are open after this byte.
  int read(char byte) {
    if (escaped_) {
      escaped_ = false;
    } else if (byte == '"') {
      quoted_ = !quoted_;
    } else if (quoted_) {
      escaped_ = byte == '\\';
    } else if (byte == '{' || byte == '[') {
      ++depth_;
    } else if (byte == '}' || byte == ']') {
      --depth_;
    }
    return depth_;
  }

 private:
  int depth_ = 0;
  bool quoted_ = false;
  bool escaped_ = false;
};

}  // namespace hone
