#pragma once

#include <functional>
#include <span>

#include <optional>
#include <string>
#include <string_view>

#include "hone/request.h"
#include "text/reply_format.h"
#include "text/tokenizer.h"

namespace hone {

// A family's markup: that of its replies, and what Hone must know of its histories.
struct Dialect {
  ReplyFormat reply;
  std::string reasoning_field = "reasoning_content";  // where its template looks for it; empty: in the content
  // How the template begins a call, and what the model puts around a remark that it makes before one.
  std::string call_start, remark_open, remark_close;
  std::string call_sign;  // where other things begin like a call: what only a call then has
  // Set if tools' results stand within the assistant's turn.
  std::optional<Token> result_open, result_close;
  bool described = false;  // the model's calls are in no known format, so tools are put in words
};

// `sample` is how the template, whose text is `source`, writes the call probe(key="Probe-V") and its result; it is
// empty if the template leaves out either. One that `lists_tools` may still be known by its tokens.
Dialect recognise_dialect(std::string_view source, std::string_view sample, bool lists_tools,
                          const Tokenizer& tokenizer);

// Calls as a model would write them, in any syntax but those of Gemma and gpt-oss. Their arguments are JSON objects,
// which are `escape`d like the names.
std::string write_calls(std::span<const ToolCall> calls, const ReplyFormat& format,
                        const std::function<std::string(std::string_view)>& escape);

}  // namespace hone
