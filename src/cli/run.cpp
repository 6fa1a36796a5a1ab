#include <cstdio>

#include "base/console.h"
#include "base/line_editor.h"
#include "base/signals.h"
#include "cli/model_arguments.h"
#include "cli/verb.h"
#include "hone/engine.h"
#include "server/json.h"
#include "text/characters.h"

namespace hone {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kMaxImageMiB = 256;
constexpr size_t kMaxInputMiB = 64;

std::string read_input() {
  std::string text;
  for (int c = std::getchar(); c != EOF; c = std::getchar()) {
    text += static_cast<char>(c);
    if (text.size() > kMaxInputMiB << 20U) fail("the input is larger than the limit of {} MiB", kMaxInputMiB);
  }
  if (text.find('\0') != std::string::npos) fail("the input is not UTF-8 text; convert it, with iconv for instance");
  return plain_text(text);
}

// One reply, shown as it comes: the answer on standard output, all else on standard error.
struct Answer {
  bool quiet = false;
  Message message{.role = Role::assistant};
  event::Finished end;
  Interrupts::Kind interrupt = Interrupts::Kind::none;
  Clock::time_point asked = Clock::now();
  std::optional<Clock::time_point> first_token;
  Clock::time_point last_token;

  void receive(Reply reply, Interrupts& interrupts) {
    while (true) {
      const std::optional<Event> event = reply.next(50ms);
      if (interrupt == Interrupts::Kind::none) interrupt = interrupts.take();
      if (interrupt != Interrupts::Kind::none) reply.cancel();
      if (!event || std::holds_alternative<event::Started>(*event)) continue;
      last_token = Clock::now();
      first_token = first_token.value_or(last_token);
      if (const auto* piece = std::get_if<event::Reasoning>(&*event)) show_reasoning(piece->text);
      if (const auto* piece = std::get_if<event::Text>(&*event)) show_text(piece->text);
      if (const auto* finished = std::get_if<event::Finished>(&*event)) {
        end = *finished;
        return;
      }
    }
  }

  void show_reasoning(const std::string& piece) {
    message.reasoning += piece;
    if (quiet) return;
    const bool faint = is_terminal(Stream::errors);
    fmt::print(stderr, "{}{}{}", faint ? "\033[2m" : "", printable(piece), faint ? "\033[0m" : "");
  }

  void show_text(const std::string& piece) {
    if (!quiet && message.content.empty() && !message.reasoning.empty()) fmt::print(stderr, "\n\n");
    message.content += piece;
    if (quiet) return;
    fmt::print("{}", printable(piece));
    std::fflush(stdout);
  }

  static double rate(int tokens, Clock::duration time) {
    return tokens > 0 && time > 0s ? tokens / std::chrono::duration<double>(time).count() : 0;
  }
  [[nodiscard]] double prefill_rate() const {
    return rate(end.usage.prompt_tokens - end.usage.cached_tokens, first_token.value_or(asked) - asked);
  }
  [[nodiscard]] double decode_rate() const {
    return rate(end.usage.completion_tokens - 1, last_token - first_token.value_or(last_token));
  }

  void print_summary() const {
    if (!message.content.ends_with('\n')) fmt::print("\n");
    std::fflush(stdout);
    const Usage& usage = end.usage;
    if (end.reason == FinishReason::cancelled) {
      fmt::print(stderr, "[stopped after {} tokens]\n", usage.completion_tokens);
      return;
    }
    fmt::print(stderr, "[prompt: {} tokens, {} cached, {:.1f}/s | reply: {} tokens, {:.1f}/s{}]\n", usage.prompt_tokens,
               usage.cached_tokens, prefill_rate(), usage.completion_tokens, decode_rate(),
               end.reason == FinishReason::length ? ", cut at the limit" : "");
  }

  void print_json() const {
    const Json report = {{"text", message.content},
                         {"reasoning", message.reasoning},
                         {"complete", end.reason != FinishReason::length && end.reason != FinishReason::cancelled},
                         {"prompt_tokens", end.usage.prompt_tokens},
                         {"cached_tokens", end.usage.cached_tokens},
                         {"completion_tokens", end.usage.completion_tokens},
                         {"prefill_per_s", prefill_rate()},
                         {"decode_per_s", decode_rate()}};
    fmt::print("{}\n", report.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
  }
};

class Run final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    arguments.value("-p,--prompt", "TEXT", "Answer this, with any piped input after it, and exit",
                    [this](const std::string& text) { prompt_ = text; });
    arguments.text("--system", "TEXT", system_, "The system message");
    arguments
        .value("--image", "FILE", "Show the model this with the first message; may be repeated",
               [this](const std::string& path) {
                 const File file(expand_home(path));
                 if (file.size() > kMaxImageMiB << 20U) fail("it is larger than the limit of {} MiB", kMaxImageMiB);
                 images_.push_back({std::make_shared<const std::string>(file.read(0, file.size()))});
               })
        .values = Arguments::Argument::Count::many;
    arguments.flag("--raw", raw_, "Continue the prompt as it is, with no chat template");
    arguments.choice("--reasoning", conversation_.reasoning, "Whether the model thinks first",
                     {{"auto", std::nullopt}, {"on", true}, {"off", false}});
    arguments.number("--max-tokens", request_.max_tokens, fmt::format("Default: {}", kDefaultMaxTokens), 1);
    arguments.texts("--stop", "TEXT", request_.stop, "End the reply before this text; may be repeated");
    declare_sampling(arguments, request_.sampling);
    arguments.json(json_);
    model_.declare(arguments);
  }

  int run() override {
    const bool chatting = !prompt_ && is_terminal(Stream::input);
    if (chatting && (raw_ || json_)) fail("--raw and --json need a prompt; pass -p or pipe one in");
    if (raw_ && !images_.empty()) fail("--image needs the chat template; leave out --raw");
    const std::string prompt = chatting ? "" : whole_prompt();
    if (!system_.empty()) conversation_.messages.push_back({Role::system, system_});

    Engine engine = model_.open(model_.resolve());
    Interrupts interrupts;
    if (chatting) {
      chat(engine, interrupts);
      return 0;
    }
    return ask(engine, prompt, interrupts) == Interrupts::Kind::none ? 0 : 130;
  }

 private:
  // A script may pass -p and leave an idle pipe on standard input, which must not hang it.
  [[nodiscard]] std::string whole_prompt() const {
    std::string prompt = prompt_.value_or("");
    if (!is_terminal(Stream::input)) {
      if (!prompt_ || input_arrives(2s)) {
        const std::string input = read_input();
        prompt += prompt.empty() || input.empty() ? input : "\n\n" + input;
      } else {
        fmt::print(stderr, "Nothing came on standard input within 2 s; answering -p alone.\n");
      }
    }
    if (prompt.empty()) fail("the prompt is empty; pass -p TEXT or pipe some text in");
    return prompt;
  }

  // The conversation grows only if the engine takes the request.
  Interrupts::Kind ask(Engine& engine, const std::string& prompt, Interrupts& interrupts) {
    Conversation longer = conversation_;
    longer.messages.push_back({.role = Role::user, .content = prompt, .images = images_});
    request_.prompt = raw_ ? decltype(request_.prompt)(prompt) : longer;
    Answer answer{.quiet = json_};
    answer.receive(engine.generate(request_), interrupts);
    json_ ? answer.print_json() : answer.print_summary();
    longer.messages.push_back(std::move(answer.message));
    conversation_ = std::move(longer);
    images_.clear();
    return answer.interrupt;
  }

  void chat(Engine& engine, Interrupts& interrupts) {
    fmt::print(stderr, "{}. Ctrl-C stops a reply, /clear starts afresh, Ctrl-D quits.\n",
               printable(engine.info().name));
    const Conversation fresh = conversation_;
    LineEditor editor;
    while (const std::optional<std::string> line = editor.read()) {
      if (interrupts.take() == Interrupts::Kind::terminate || *line == "/exit") return;
      if (*line == "/clear") conversation_ = fresh;
      if (*line == "/clear" || line->empty()) continue;
      try {
        if (ask(engine, *line, interrupts) == Interrupts::Kind::terminate) return;
      } catch (const ContextOverflow& error) {
        fmt::print(stderr, "{}; /clear starts afresh\n", error.what());
      }
    }
  }

  ModelArguments model_;
  std::optional<std::string> prompt_;
  std::string system_;
  std::vector<Image> images_;  // for the next message
  bool raw_ = false;
  bool json_ = false;
  Conversation conversation_;
  Request request_;
};

}  // namespace

std::unique_ptr<Verb> make_run() { return std::make_unique<Run>(); }

}  // namespace hone
