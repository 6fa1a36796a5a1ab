// constraints MODEL TEMPLATE SOURCE
//
// The processor time that holding a reply to its request adds to a token, for the replies that agents get. MODEL gives
// the tokenizer, TEMPLATE is a chat template, and SOURCE is a text file for the replies to quote. Every round is a new
// request, so no grammar's tables are warm.
#include <algorithm>
#include <ctime>

#include "base/fail.h"
#include "base/files.h"
#include "engine/job_maker.h"
#include "format/model_files.h"
#include "text/request_json.h"

namespace hone {
namespace {

constexpr int kRounds = 5;
constexpr std::string_view kTasksSchema =
    R"({"type":"object","required":["tasks"],"properties":{"tasks":{"type":"array",
  "items":{"type":"object","required":["text","status","rank"],"additionalProperties":false,"properties":{
  "text":{"type":"string","minLength":1},"status":{"enum":["open","done"]},"rank":{"type":"integer"}}}}}})";

struct Case {
  std::string name;
  Request request;
  std::string reply;
};

// Twenty, as an agent has.
std::vector<Tool> tools() {
  std::vector<Tool> tools{{"plan", "", std::string(kTasksSchema)}};
  for (int i = 1; i < 20; ++i) {
    tools.push_back({fmt::format("write{}", i), "", R"({"type":"object","required":["path","text"],"properties":{
      "path":{"type":"string"},"text":{"type":"string"},"mode":{"type":"integer"},"append":{"type":"boolean"}}})"});
  }
  return tools;
}

std::string call(bool xml, const std::string& name, const Json& arguments) {
  if (!xml) return fmt::format("<tool_call>\n{}\n</tool_call>", to_text({{"name", name}, {"arguments", arguments}}));
  std::string parameters;
  for (const auto& [key, value] : arguments.items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : to_text(value);
    parameters += fmt::format("<parameter={}>\n{}\n</parameter>\n", key, text);
  }
  return fmt::format("<tool_call>\n<function={}>\n{}</function>\n</tool_call>", name, parameters);
}

std::vector<Case> cases(bool xml, const std::string& source) {
  Json tasks;
  for (int rank = 0; rank < 8; ++rank) {
    tasks["tasks"].push_back(
        {{"text", "Read the next module and note what it lacks"}, {"status", "open"}, {"rank", rank}});
  }
  const Conversation plain{.messages = {{.content = "Go."}}, .reasoning = false};
  Conversation equipped = plain;
  equipped.tools = tools();
  return {{"prose", {equipped}, source},
          {"short call", {equipped}, call(xml, "write7", {{"path", "src/main.py"}, {"text", "pass"}, {"mode", 420}})},
          {"call with a file", {equipped}, call(xml, "write7", {{"path", "src/main.py"}, {"text", source}})},
          {"call with nested JSON", {equipped}, call(xml, "plan", tasks)},
          {"answer with a schema", {.prompt = plain, .json_schema = std::string(kTasksSchema)}, to_text(tasks)}};
}

double microseconds() { return 1e6 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

struct Figures {
  double mean = 0;  // microseconds, like the others
  double worst = 0;
  double request = 0;
};

Figures measure(const JobMaker& jobs, const Case& test, std::span<const Token> reply) {
  const int vocabulary = jobs.tokenizer().size();
  double start = microseconds();
  const Job job = jobs.make(test.request, 1 << 20, vocabulary).job;
  Figures figures{.request = microseconds() - start};
  std::vector<float> logits(vocabulary);
  for (const Token token : reply) {
    std::ranges::fill(logits, 0.F);
    start = microseconds();
    job.constraint->restrict(logits);
    job.constraint->accept(token);
    const double time = microseconds() - start;
    if (logits[token] != 0) fail("{}: '{}' was forbidden", test.name, jobs.tokenizer().bytes(token));
    figures.mean += time / static_cast<double>(reply.size());
    figures.worst = std::max(figures.worst, time);
  }
  return figures;
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) try {
  using namespace hone;
  if (argc != 4) fail("usage: constraints MODEL TEMPLATE SOURCE");
  TextSettings text = read_text_settings(open_model_files(argv[1]));
  text.chat_template = read_file(argv[2]);
  const bool xml = text.chat_template.find("<parameter=") != std::string::npos;
  const JobMaker jobs(std::move(text));
  fmt::print("{} tokens in the vocabulary\n{:22}{:>8}{:>12}{:>12}{:>12}\n", jobs.tokenizer().size(), "", "tokens",
             "mean us", "worst us", "request us");
  for (const Case& test : cases(xml, read_file(argv[3]))) {
    const std::vector<Token> reply = jobs.tokenizer().encode(test.reply);
    std::vector<Figures> rounds(kRounds);
    for (Figures& round : rounds) round = measure(jobs, test, reply);
    std::ranges::sort(rounds, {}, &Figures::mean);
    const auto [mean, worst, request] = rounds[kRounds / 2];
    fmt::print("{:22}{:8}{:12.1f}{:12.0f}{:12.0f}\n", test.name, reply.size(), mean, worst, request);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
