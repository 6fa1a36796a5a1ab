// What is peculiar to the replies of Gemma 4 and gpt-oss. reply_test.cpp holds what all formats share.
#include <gmock/gmock.h>

#include "text/actor.h"
#include "text/request_json.h"

namespace hone {
namespace {

using testing::StartsWith;
using Mode = ToolChoice::Mode;

constexpr const char* kNext = "<|end|><|start|>assistant";
constexpr const char* kCold = R"({"properties":{"cold":{"const":true}},"required":["cold"],"type":"object",
                                  "additionalProperties":false})";

const Actor& gemma() {
  static const Actor kActor(test_template("gemma4"));
  return kActor;
}

const Actor& harmony() {
  static const Actor kActor(test_template("harmony"));
  return kActor;
}

Tool taking(const std::string& schema, bool strict = false) {
  return {"f", "",
          R"({"$defs":{"tree":{"type":"array","items":{"anyOf":[{"type":"integer"},{"$ref":"#/$defs/tree"}]}}},
              "required":["v"],"type":"object","properties":{"v":)" +
              schema + "}}",
          strict};
}

Request ask_reasoned(std::vector<Tool> tools = {}, ToolChoice choice = {}, std::optional<int> budget = std::nullopt) {
  return {.prompt = Conversation{{user_says("?")}, std::move(tools), std::move(choice), true, budget},
          .max_tokens = 1000};
}

Json only_arguments(const Transcript& reply) {
  return reply.calls.size() == 1 ? Json::parse(reply.calls[0].arguments, nullptr, false) : Json();
}

// A ' stands for the quote marker.
std::string gemma_call(std::string_view value) {
  std::string text = "<|tool_call>call:f{v:";
  for (const char byte : value) text += byte == '\'' ? R"(<|"|>)" : std::string(1, byte);
  return text + "}<tool_call|>";
}

std::string on(const std::string& channel, const std::string& text) {
  return "<|channel|>" + channel + "<|message|>" + text;
}

TEST(Gemma, ReasonsBeforeOrWithinItsAnswer) {
  const Transcript reply =
      gemma().play(ask_reasoned(), "<|channel>thought\nR.\n<channel|>A<|channel>thought\nS.<channel|>B<channel|>");
  EXPECT_EQ(reply.reasoning, "R.S.");
  EXPECT_EQ(reply.text, "AB");
  EXPECT_EQ(gemma().play(ask_reasoned(), " thought").text, " thought");
}

TEST(Gemma, KeepsToItsBudgetAndDoesNotReasonAgain) {
  const Transcript reply = gemma().play(ask_reasoned({}, {}, 12), "<|channel>thought\nabcdef<|channel>");
  EXPECT_EQ(reply.reasoning, "abc");
  EXPECT_THAT(reply.text, StartsWith("def"));
  const Transcript off = gemma().play(ask_reasoned({}, {}, 0), "<|channel>thoughtA.");
  EXPECT_EQ(off.reasoning, "");
  EXPECT_EQ(off.text, "A.");
}

TEST(Gemma, WritesValuesOfEveryShape) {
  const std::vector<std::array<std::string, 3>> cases{
      // The schema, what the model writes, and the JSON that it means.
      {R"({"type":"string"})", "'{a:\"1\"},\n'", R"("{a:\"1\"},\n")"},
      {R"({"type":"string"})", "''", R"("")"},
      {R"({"type":["string","null"]})", "'null'", R"("null")"},
      {R"({"type":["string","null"]})", "None", "null"},
      {R"({"$ref":"#/$defs/tree"})", "[1, [-2,[]]]", "[1,[-2,[]]]"},
      {R"({"type":"number","maximum":2})", "1.5", "1.5"},
      {R"({"enum":["",{"a":[true]}]})", "{a:[true]}", R"({"a":[true]})"},
      {R"({"type":"object","properties":{"a b":{"type":"boolean"},"x:y":{"const":""}}})", "{'x:y':'', a b: false}",
       R"({"x:y":"","a b":false})"},
      {R"({"type":"object","additionalProperties":{"type":"integer"}})", "{é:1,b:2}", R"({"é":1,"b":2})"},
      {"{}", "[{k:'1',l:{}},1e3,null]", R"([{"k":"1","l":{}},1e3,null])"},
  };
  for (const auto& [schema, written, meant] : cases) {
    for (const bool strict : {false, true}) {
      const Transcript reply = gemma().play(ask_reasoned({taking(schema, strict)}), gemma_call(written));
      EXPECT_EQ(only_arguments(reply)["v"], Json::parse(meant)) << schema << reply.order;
    }
  }
}

TEST(Gemma, IsHeldToNestedSchemas) {
  const Tool edits =
      taking(R"({"type":"array","minItems":2,"maxItems":2,"items":{"type":"object","required":["at","op"],
      "properties":{"op":{"enum":["cut"]},"at":{"type":"integer","minimum":3,"maximum":3}}}})");
  for (unsigned seed = 0; seed < 4; ++seed) {
    const Transcript reply = gemma().play(ask_reasoned({edits}, {Mode::required, "", false}), "No.", seed);
    ASSERT_EQ(reply.calls.size(), 1);
    EXPECT_EQ(nlohmann::json::parse(reply.calls[0].arguments),
              nlohmann::json::parse(R"({"v":[{"at":3,"op":"cut"},{"at":3,"op":"cut"}]})"));
  }
  const Tool split = taking(R"({"type":"object","properties":{"a":{}},"anyOf":[{"properties":{"b":{}}}]})");
  EXPECT_EQ(only_arguments(gemma().play(ask_reasoned({split}), gemma_call("{b:1}")))["v"]["b"], 1);
  for (const char* schema : {R"({"type":"array","uniqueItems":true})", R"({"allOf":[{"minimum":1},{"minimum":2}]})",
                             R"({"$ref":"#/properties/v"})"}) {
    EXPECT_EQ(refused_field(gemma(), ask_reasoned({taking(schema, true)})), "tools") << schema;
    EXPECT_EQ(only_arguments(gemma().play(ask_reasoned({taking(schema)}), gemma_call("[]")))["v"], Json::array())
        << schema;
  }
}

TEST(Gemma, MakesJsonOfACallThatNoGrammarHeld) {
  const auto settings = all_settings();
  const auto setting = *std::ranges::find(settings, CallSyntax::delimited, [](auto& s) { return s->format.syntax; });
  const auto parsed = [&](const std::string& text) {
    return parse_in_pieces(setting, "\3call:f{" + text + "\4", std::array<size_t, 1>{3}, false).calls.at(0).arguments;
  };
  EXPECT_EQ(parsed("s:007,n:\0057\5,u:True,x:True}"), R"({"s":"007","n":7,"u":"True","x":true})");
  EXPECT_EQ(parsed("o:{a:[1,,2,],b:,c"), R"({"o":{"a":[1,2],"b":null}})");
}

TEST(Harmony, SortsMessagesByTheirChannels) {
  const Transcript reply = harmony().play(ask_reasoned(), on("analysis", "R.\n") + kNext + on("commentary", "Wait.") +
                                                              kNext + on("commentary<|channel|>analysis", "S.") +
                                                              on("final <|constrain|>JSON", "\n1 "));
  EXPECT_EQ(reply.reasoning, "R.\n\n\nS.");
  EXPECT_EQ(reply.text, "Wait.\n\n\n1 ");
  EXPECT_EQ(reply.finished.reason, FinishReason::end_of_turn);
  EXPECT_EQ(harmony().play(ask_reasoned(), "No envelope.").text, "No envelope.");
  EXPECT_EQ(harmony().play(ask_reasoned(), on("analysis to=python code", "1+1")).reasoning, "1+1");
}

TEST(Harmony, FindsTheRecipientInEitherPlace) {
  const std::vector<Tool> tools{{"f", "", ""}, {"f2", "", kCold}};
  for (const char* envelope :
       {" to=functions.f2<|channel|>commentary json", " to=functions.f2<|channel|>commentary<|constrain|>json",
        "<|channel|>commentary to=functions.f2", "<|channel|>analysis to=functions.f2 <|constrain|>json"}) {
    const Transcript reply = harmony().play(
        ask_reasoned(tools), on("commentary", "Now:") + kNext + envelope + R"(<|message|>{"cold":true}<|call|>)");
    EXPECT_EQ(reply.text, "Now:");
    EXPECT_EQ(to_text(only_arguments(reply)), R"({"cold":true})") << envelope;
    EXPECT_EQ(reply.calls.at(0).name, "f2");
    EXPECT_EQ(reply.finished.reason, FinishReason::tool_calls);
  }
}

TEST(Harmony, KeepsToItsBudget) {
  const Transcript cut = harmony().play(ask_reasoned({}, {}, 4), on("analysis", "abcdef"));
  EXPECT_EQ(cut.reasoning, "abc");
  EXPECT_THAT(cut.text, testing::EndsWith("def"));
  for (unsigned seed = 0; seed < 4; ++seed) {
    EXPECT_EQ(harmony().play(ask_reasoned({}, {}, 0), on("analysis", "abc"), seed).reasoning, "");
  }
}

TEST(Dialects, ReasonBeforeARequiredCallOrASchema) {
  for (const auto& [actor, script] : {std::pair{&gemma(), std::string("<|channel>thought\nIce.<channel|>Yes!")},
                                      {&harmony(), on("analysis", "Ice.") + kNext + on("final", "Yes!")}}) {
    Request request = ask_reasoned({}, {}, 20);
    request.json_schema = kCold;
    const Transcript answer = actor->play(request, script);
    EXPECT_EQ(answer.reasoning, "Ice.");
    EXPECT_EQ(Json::parse(answer.text, nullptr, false), Json({{"cold", true}})) << answer.order;

    const Transcript call = actor->play(ask_reasoned({{"f", "", kCold}}, {Mode::required, "", false}, 20), script);
    EXPECT_THAT(call.reasoning, StartsWith("Ice."));
    EXPECT_EQ(only_arguments(call), Json({{"cold", true}})) << call.order;
    EXPECT_EQ(call.text, "");
  }
}

TEST(Dialects, CallAfterAnAnswerThatThePromptBegan) {
  for (const Actor* actor : {&gemma(), &harmony()}) {
    Request request = ask_reasoned({{"f", "", kCold}}, {Mode::required, "", false}, 0);
    std::get<Conversation>(request.prompt).messages.push_back(assistant_says("Well,"));
    EXPECT_EQ(only_arguments(actor->play(request, " no.")), Json({{"cold", true}}));
  }
}

}  // namespace
}  // namespace hone
