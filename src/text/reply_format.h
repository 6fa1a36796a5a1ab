#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hone/request.h"

namespace hone {

// A piece of a reply's markup. Where the vocabulary has a token for it, only that token counts: its spelling is text.
struct Marker {
  std::string spelling;  // empty if the format has no such marker
  std::optional<Token> token;
  // Where the token is only a part of the marker: the bytes of text before and after it.
  size_t before = 0;
  size_t after = 0;

  [[nodiscard]] bool empty() const { return spelling.empty(); }
  [[nodiscard]] std::string token_spelling() const { return spelling.substr(before, spelling.size() - before - after); }
  // A model is held to such whitespace, but any or none is understood.
  [[nodiscard]] bool is_gap() const { return spelling.find_first_not_of(" \n") == std::string::npos; }
};

// Markers in a row.
using Markup = std::vector<Marker>;

// In capitals are the members of CallMarkup, and what a call itself brings.
enum class CallSyntax {
  xml,        // BEFORE_NAME NAME AFTER_NAME, then BEFORE_KEY KEY AFTER_KEY VALUE VALUE_END AFTER_VALUE ..., then END
  json,       // {"name": NAME, ARGUMENTS_KEY: {...}}
  delimited,  // call:NAME{KEY:VALUE,...}, with a marker on each side of a string
  addressed,  // {...}, as a message whose envelope names the tool
  named,      // BEFORE_NAME NAME AFTER_NAME {...} END
  python,     // NAME(KEY=VALUE, ...)
};

// What lies between a call's opening and closing markers. The defaults are Qwen's.
struct CallMarkup {
  Markup before_name{{"<function="}};
  Markup after_name{{">"}, {"\n"}};
  Markup end{{"</function>"}};
  Markup before_key{{"<parameter="}};
  Markup after_key{{">\n"}};
  Markup after_json_key;  // in its place, where the markup says that a value is not a string
  Marker value_end{"\n</parameter>"};
  Markup after_value{{"\n"}};

  // One pair of markers may hold all the calls: LIST_OPEN call SEPARATOR call ... LIST_CLOSE.
  bool listed = false;
  Markup list_open;
  Markup separator;
  Markup list_close;

  Marker id;               // the model writes an id of its own after this marker, which follows the name
  bool id_member = false;  // or it may, as the last member of the JSON
};

// Where a prompt leaves off. After `either`, the model may open its reasoning.
enum class ReplyStart { either, reasoning, answer };

// A reply may be a series of messages, each with an envelope that says what it is:
//   START role [recipient] CHANNEL name [recipient] [CONSTRAIN type] BODY text END
// Without channels, the recipient alone says that.
struct Channels {
  Marker start, channel, constrain, body, end;  // all are tokens, or empty
  std::string reasoning, answer, aside;         // the channels' names. Calls, and remarks before them, are asides
  std::string recipient;                        // what stands before a tool's name
};

// What Hone writes in the model's place, to take a reply from one part to the next.
struct Phrases {
  std::string open_reasoning;  // empty if the model does not reason
  std::string close_reasoning;
  std::string next_part;
  std::string open_answer;
};

// How a family of models writes its replies.
struct ReplyFormat {
  Marker reasoning_open;
  Marker reasoning_close;
  Marker call_open;  // without it, a call is bare JSON, or a message of its own
  Marker call_close;
  CallSyntax syntax = CallSyntax::json;
  std::string arguments_key = "arguments";
  Marker quote;                 // of delimited strings
  std::string reasoning_label;  // a word that follows `reasoning_open`
  bool reasons_again = false;   // reasoning may also open within the answer
  Channels channels;            // in place of the first three markers
  Phrases phrases;
  CallMarkup call;

  [[nodiscard]] bool reasons() const { return !phrases.open_reasoning.empty(); }
  [[nodiscard]] bool has_channels() const { return !channels.body.empty(); }
  [[nodiscard]] bool has_json_arguments() const {
    return syntax == CallSyntax::json || syntax == CallSyntax::addressed || syntax == CallSyntax::named;
  }
  [[nodiscard]] bool calls_end_the_reply() const { return call_open.empty() && !call.listed; }

  [[nodiscard]] std::vector<const Marker*> markers() const {
    std::vector all{&reasoning_open, &reasoning_close, &call_open,        &call_close,
                    &quote,          &channels.start,  &channels.channel, &channels.constrain,
                    &channels.body,  &channels.end,    &call.value_end,   &call.id};
    for (const Markup* markup : {&call.before_name, &call.after_name, &call.end, &call.before_key, &call.after_key}) {
      for (const Marker& marker : *markup) all.push_back(&marker);
    }
    return all;
  }

  [[nodiscard]] std::vector<Token> tokens() const {
    std::vector<Token> tokens;
    for (const Marker* marker : markers()) {
      if (marker->token) tokens.push_back(*marker->token);
    }
    return tokens;
  }
};

}  // namespace hone
