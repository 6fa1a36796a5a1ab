#include "cli/terminal_chat.h"

#include <algorithm>

#include "base/base64.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/line_editor.h"
#include "base/rewrite.h"
#include "cli/answer.h"
#include "cli/download_bar.h"
#include "cli/settings.h"
#include "format/names.h"
#include "library/facts.h"
#include "server/attachments.h"
#include "server/common_fields.h"
#include "text/characters.h"
#include "text/history.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFence = R"(""")";

constexpr std::string_view kChatHelp = R"(  /clear          Start afresh
  /model [NAME]   Go on with another model, or list them
  /system [TEXT]  Set the system message, or go back to the usual one
  /save FILE      Write the conversation as JSON
  /open FILE      Go on with one that was saved
  /exit           Leave, as Ctrl-D does
A paste is one message. To type several lines, put """ before and after them. Ctrl-C stops a reply.
)";

class TerminalChat {
 public:
  TerminalChat(ModelArguments model, std::vector<Image> images)
      : model_(std::move(model)),
        path_(model_.resolve()),
        engine_(model_.open(path_, download_bar())),
        images_(std::move(images)) {}

  void run() {
    fmt::print(stderr, "{}. /help lists the commands, Ctrl-C stops a reply, Ctrl-D quits.\n",
               printable(model_at(path_).name));
    while (!leaving_ && engine_) {
      const std::optional<std::string> line = read_message();
      if (!line || interrupts_.take() == Interrupts::Kind::terminate) return;
      try {
        if (!trim(*line).empty() && !obey(trim(*line))) ask(*line);
      } catch (const ContextOverflow& error) {
        fmt::print(stderr, "{}; /clear starts afresh\n", error.what());
      } catch (const Error& error) {
        if (!engine_) throw;
        fmt::print(stderr, "{}\n", printable(error.what()));
      }
    }
  }

 private:
  // Fences may also stand after a command.
  std::optional<std::string> read_message() {
    std::optional<std::string> text = editor_.read();
    const size_t start = text ? text->find(kFence) : std::string::npos;
    if (start == std::string::npos || (start > 0 && !text->starts_with("/s"))) return text;
    text->erase(start, kFence.size());
    while (!trim_end(*text).ends_with(kFence)) {
      const std::optional<std::string> more = editor_.read();
      if (!more || interrupts_.take() != Interrupts::Kind::none) return "";
      *text += '\n' + *more;
    }
    return std::string(trim(text->substr(0, text->rfind(kFence))));
  }

  // False unless the line is a command. One that begins with a path, or a comment in code, is not.
  bool obey(std::string_view line) {
    if (line.starts_with("/set system"))
      return obey("/system" + std::string(line.substr(std::size("/set system") - 1)));
    const std::string word = lower_case(line.substr(0, line.find_first_of(kWhitespace)));
    if (word.size() < 2 || word[0] != '/' ||
        word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) != std::string::npos)
      return false;
    const std::string rest(trim(line.substr(word.size())));

    // The second names are Ollama's.
    if (word == "/exit" || word == "/bye") {
      leaving_ = true;
    } else if (word == "/help" || word == "/?") {
      fmt::print(stderr, "{}", kChatHelp);
    } else if (word == "/clear") {
      messages_.clear();
      saved_to_.clear();
    } else if (word == "/model" || word == "/load") {
      rest.empty() ? list_models() : change_model(rest);
    } else if (word == "/system") {
      system_ = rest;
    } else if (word == "/save" || word == "/open") {
      if (rest.empty()) fail("{} needs a file's name", word);
      word == "/save" ? save(expand_home(rest)) : open(expand_home(rest));
    } else if (contains(line, "\n")) {
      return false;
    } else {
      fail("there is no command {}; /help lists them", word);
    }
    return true;
  }

  [[nodiscard]] std::vector<Message> whole_conversation() const {
    std::vector<Message> all = messages_;
    if (!system_.empty()) all.insert(all.begin(), {Role::system, system_});
    return all;
  }

  // The conversation grows only if the engine takes the request.
  void ask(const std::string& text) {
    const Message asked{.role = Role::user, .content = text, .images = images_};
    Conversation conversation{whole_conversation()};
    conversation.messages.push_back(asked);
    Engine& engine = engine_.value();
    if (!messages_.empty() && !engine.info().abilities.vision) replace_images_by_notes(conversation);
    Request request{std::move(conversation)};
    model_.defaults.apply(request);
    Answer answer;
    answer.receive(engine.generate(request), interrupts_);
    answer.print_summary();
    messages_.insert(messages_.end(), {asked, answer.message});
    images_.clear();
    leaving_ = answer.interrupt == Interrupts::Kind::terminate;
  }

  void list_models() const {
    for (const LocalModel& model : local_models())
      fmt::print(stderr, "{} {}\n", model.path == path_ ? '*' : ' ', printable(model.name));
  }

  // The old one leaves first, since both may not fit, and comes back if the new one does not load.
  void change_model(const std::string& name) {
    const OnProgress progress = [this, bar = download_bar()](const DownloadProgress& now) {
      if (interrupts_.take() != Interrupts::Kind::none) fail("the download was stopped");
      bar(now);
    };
    const LocalModel chosen = model_at(resolve_model(name, progress));
    if (facts_of(chosen.path).abilities.task != Abilities::Task::generation)
      fail("{} does not write text", chosen.name);
    ModelArguments next = model_.for_model(chosen, /*named=*/chosen.path == first_path_, UserSettings());
    engine_.reset();
    try {
      engine_ = next.open(chosen.path, progress);
    } catch (const Error&) {
      engine_ = model_.open(path_, progress);
      throw;
    }
    model_ = std::move(next);
    path_ = chosen.path;
    fmt::print(stderr, "{} goes on from here.\n", printable(chosen.name));
  }

  // As the `messages` of a chat completion.
  void save(const fs::path& file) {
    if (std::error_code ignored; exists(file, ignored) && !equivalent(file, saved_to_, ignored))
      fail("{} exists; choose another name", file.string());
    const std::vector<Message> all = whole_conversation();
    Json messages = template_messages(all, "reasoning_content");
    for (size_t i = 0; i < all.size(); ++i) {
      for (const Image& image : all[i].images) messages[i]["images"].push_back(to_base64(*image.file));
    }
    save_private_file(absolute(file), to_text({{"model", model_at(path_).name}, {"messages", messages}}, 2) + '\n');
    saved_to_ = file;
    fmt::print(stderr, "Saved {} messages to {}\n", all.size(), printable(file.string()));
  }

  void open(const fs::path& file) {
    const Json saved = parse_body(plain_text(read_file(file)));
    std::vector<Message> messages;
    for (const Field& message : Field(saved)["messages"].items()) messages.push_back(read_chat_message(message));
    if (messages.empty()) fail("{} has no messages", file.string());
    const bool instructed = messages[0].role == Role::system;
    system_ = instructed ? messages[0].content : "";
    messages_.assign(messages.begin() + (instructed ? 1 : 0), messages.end());
    saved_to_ = file;
    fmt::print(stderr, "Opened {} messages\n", messages.size());
  }

  ModelArguments model_;
  fs::path path_;
  fs::path first_path_ = path_;  // of the model that the flags were meant for
  std::optional<Engine> engine_;
  std::vector<Image> images_;  // for the next message
  Interrupts interrupts_;
  LineEditor editor_;
  std::string system_;  // empty: the usual one
  std::vector<Message> messages_;
  fs::path saved_to_;
  bool leaving_ = false;
};

}  // namespace

void chat_in_terminal(ModelArguments model, std::vector<Image> images) {
  TerminalChat(std::move(model), std::move(images)).run();
}

}  // namespace hone
