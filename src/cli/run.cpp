#include <fmt/ranges.h>

#include <cstdio>

#include "base/console.h"
#include "base/files.h"
#include "base/folders.h"
#include "cli/answer.h"
#include "cli/download_bar.h"
#include "cli/model_arguments.h"
#include "cli/terminal_chat.h"
#include "cli/verb.h"
#include "text/characters.h"

namespace hone {
namespace {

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

class Run final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    model_.declare(arguments);
    arguments.texts("PROMPT", "", words_, "As --prompt");
    arguments.value("-p,--prompt", "TEXT", "Answer this, with any piped input after it, and exit",
                    [this](const std::string& text) { prompt_ = text; });
    arguments
        .value("--image", "FILE", "Show the model this with the first message; may be repeated",
               [this](const std::string& path) {
                 const File file(expand_home(path));
                 if (file.size() > kMaxImageMiB << 20U) fail("it is larger than the limit of {} MiB", kMaxImageMiB);
                 images_.push_back({std::make_shared<const std::string>(file.read(0, file.size()))});
               })
        .values = Arguments::Argument::Count::many;
    arguments.flag("--raw", raw_, "Continue the prompt as it is, with no chat template");
    arguments.flag("--verbose", "Show the speed, as it always does", [] {});
    model_.declare_replies(arguments);
    arguments.json(json_);
  }

  int run() override {
    if (prompt_ && !words_.empty()) fail("there are two prompts; put quotes around the one after -p");
    if (!words_.empty()) prompt_ = fmt::format("{}", fmt::join(words_, " "));
    const bool chatting = !prompt_ && is_terminal(Stream::input);
    if (chatting && (raw_ || json_)) fail("--raw and --json need a prompt; pass -p or pipe one in");
    if (raw_ && !images_.empty()) fail("--image needs the chat template; leave out --raw");
    if (chatting) {
      chat_in_terminal(model_, std::move(images_));
      return 0;
    }

    Request request{whole_prompt()};
    if (!raw_) request.prompt = Conversation{{{.content = std::get<std::string>(request.prompt), .images = images_}}};
    const std::filesystem::path path = model_.resolve();
    Engine engine = model_.open(path, download_bar());
    model_.defaults.apply(request);
    Interrupts interrupts;
    Answer answer{.quiet = json_};
    answer.receive(engine.generate(request), interrupts);
    json_ ? answer.print_json() : answer.print_summary();
    return answer.interrupt == Interrupts::Kind::none ? 0 : 130;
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

  ModelArguments model_;
  std::vector<std::string> words_;
  std::optional<std::string> prompt_;
  std::vector<Image> images_;
  bool raw_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> make_run() { return std::make_unique<Run>(); }

}  // namespace hone
