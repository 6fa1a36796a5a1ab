// Objective-C's runtime, opened at run time, so that a build needs neither that language nor Apple's headers.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/shared_library.h"

namespace hone::gpu::metal {

using Id = void*;
using Number = uint64_t;  // NSUInteger

using Owned = std::unique_ptr<void, void (*)(Id)>;

class Runtime {
 public:
  explicit Runtime(const DynamicLibrary& library)
      : find_class_(library.function<Id(const char*)>("objc_getClass")),
        find_selector_(library.function<void*(const char*)>("sel_registerName")),
        send_(library.function<void()>("objc_msgSend")),
        release_(library.function<void(Id)>("objc_release")),
        push_pool_(library.function<Id()>("objc_autoreleasePoolPush")),
        pop_pool_(library.function<void(Id)>("objc_autoreleasePoolPop")) {}

  // Each argument must have the very type that the method takes.
  template <class Returned = void, class... Arguments>
  Returned send(Id receiver, const char* selector, Arguments... arguments) const {
    const auto method = reinterpret_cast<Returned (*)(Id, void*, Arguments...)>(send_);
    return method(receiver, find_selector_(selector), arguments...);
  }

  // For the methods whose result the caller must release, such as those whose names begin with "new".
  template <class... Arguments>
  Owned make(Id receiver, const char* selector, Arguments... arguments) const {
    return own(send<Id>(receiver, selector, arguments...));
  }
  [[nodiscard]] Owned own(Id object) const { return {object, release_}; }

  // Other methods' results last as long as the thread's latest pool.
  [[nodiscard]] Owned pool() const { return {push_pool_(), pop_pool_}; }

  [[nodiscard]] Id find_class(const char* name) const { return find_class_(name); }

  [[nodiscard]] Id string(std::string_view text) const {
    return send<Id>(find_class("NSString"), "stringWithUTF8String:", std::string(text).c_str());
  }

  // What a method that returns a string says, or nothing if the receiver is nil.
  [[nodiscard]] std::string text(Id receiver, const char* selector) const {
    const auto* bytes = send<const char*>(send<Id>(receiver, selector), "UTF8String");
    return bytes == nullptr ? "" : bytes;
  }

 private:
  Id (*find_class_)(const char*);
  void* (*find_selector_)(const char*);
  void (*send_)();
  void (*release_)(Id);
  Id (*push_pool_)();
  void (*pop_pool_)(Id);
};

}  // namespace hone::gpu::metal
