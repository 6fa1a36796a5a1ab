// Hone's server over a model that says what a test has written. All else is real: the model computes every token,
// and its state goes through the cache.
//
// A prompt that holds [[play NAME]] gets the file NAME.0 as its reply, or NAME.1 after one reply since that mark, and
// so on. Without a mark, or once a constraint has forced it off the script, the model speaks for itself.
// While a file named "reply" lies beside the scripts, every prompt of any template gets that.
// No step runs while a file named "hold" lies beside the scripts.

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

#include "base/files.h"
#include "base/log.h"
#include "base/signals.h"
#include "cli/model_arguments.h"
#include "cli/server_arguments.h"
#include "cli/server_settings.h"
#include "cli/settings.h"
#include "cli/verb.h"
#include "engine/open.h"
#include "format/model_files.h"
#include "server/json.h"
#include "text/text_settings.h"
#include "text/tokenizer.h"

namespace hone {
namespace {

constexpr std::string_view kMark = "[[play ";
constexpr std::string_view kEndOfThought = "</think>\n\n";

// How to find the reply in a family's prompts.
struct Turns {
  std::string_view sign;                 // a token that only this family has
  std::array<std::string_view, 2> cues;  // each asks for a reply, which begins after the next header, or else at once
  std::string_view header;
  std::string_view end;  // added to every script
};

constexpr std::array kFamilies{
    Turns{"<|turn>", {"<|turn>user", "<tool_response|>"}, "<|turn>model\n", ""},
    Turns{"<|start|>", {"<|start|>user", "<|start|>functions"}, "<|start|>assistant", ""},
    Turns{"", {"<|im_start|>assistant\n"}, "<|im_start|>assistant\n", "<|im_end|>"},
};

const Turns& turns_of(const Tokenizer& tokenizer) {
  return *std::ranges::find_if(kFamilies,
                               [&](const Turns& one) { return one.sign.empty() || tokenizer.find(one.sign); });
}

struct Stage {
  std::filesystem::path folder;  // holds the scripts, and receives prompts.jsonl
  int step_ms = 0;               // added to every step
};

// Each page also holds its tokens, and the recurrent state a hash of them all. So the script is chosen from what the
// cache really handed over, and pages that do not belong with a snapshot are caught.
class ScriptedRunner final : public Runner {
 public:
  ScriptedRunner(std::unique_ptr<Runner> model, std::shared_ptr<const Tokenizer> tokenizer, Stage stage)
      : model_(std::move(model)),
        tokenizer_(std::move(tokenizer)),
        turns_(turns_of(*tokenizer_)),
        stage_(std::move(stage)),
        prompts_(stage_.folder / "prompts.jsonl") {
    limits_ = model_->limits();
    layout_ = model_->state_layout();
    layout_.page_bytes += kPageTokens * sizeof(Token);
    layout_.recurrent_bytes += 64;
  }

  std::span<const std::span<float>> run(std::span<const Chunk> chunks) override {
    std::this_thread::sleep_for(std::chrono::milliseconds(stage_.step_ms));
    while (exists(stage_.folder / "hold")) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    const std::span<const std::span<float>> logits = model_->run(chunks);
    size_t outputs = 0;
    chunks_.assign(chunks.begin(), chunks.end());
    for (const Chunk& chunk : chunks) {
      const std::vector<Token> tokens = record(chunk);
      for (int later = chunk.outputs - 1; later >= 0; --later, ++outputs) {
        const std::optional<Token> next =
            next_token(std::span(tokens).first(tokens.size() - later), chunk.drafted == 0 || later == chunk.drafted);
        if (next) logits[outputs][*next] += 1000;
      }
    }
    return logits;
  }

  void accept(std::span<const int> counts) override {
    model_->accept(counts);
    for (size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] > 0) advance(chunks_[i], chunks_[i].tokens.subspan(1, counts[i]));
    }
  }

 private:
  static uint64_t hashed(uint64_t hash, std::span<const Token> tokens) {
    for (const Token token : tokens) hash = hash * 1000003 + token + 1;
    return hash;
  }

  [[nodiscard]] uint64_t& hash_of(const Chunk& chunk) const {
    return *reinterpret_cast<uint64_t*>(chunk.recurrent + model_->state_layout().recurrent_bytes);
  }

  void advance(const Chunk& chunk, std::span<const Token> tokens) {
    hash_of(chunk) = hashed(hash_of(chunk), tokens);
    evaluated_ += tokens.size();
  }

  // Returns all of the sequence's tokens.
  std::vector<Token> record(const Chunk& chunk) {
    const StateLayout& inner = model_->state_layout();
    const auto slot = [&](size_t position) {
      return chunk.pages[position / kPageTokens] + inner.page_bytes + position % kPageTokens * sizeof(Token);
    };
    std::vector<Token> tokens(chunk.position);
    for (size_t at = 0; at < tokens.size(); ++at) std::memcpy(&tokens[at], slot(at), sizeof(Token));
    if (hash_of(chunk) != hashed(0, tokens)) fail("the pages and the recurrent state belong to different sequences");

    advance(chunk, chunk.tokens.first(chunk.tokens.size() - chunk.drafted));
    for (const Token token : chunk.tokens) {
      std::memcpy(slot(tokens.size()), &token, sizeof token);
      tokens.push_back(token);
    }
    return tokens;
  }

  std::optional<Token> next_token(std::span<const Token> tokens, bool certain) {
    std::string text;
    for (const Token token : tokens) text += tokenizer_->bytes(token);
    if (exists(stage_.folder / "reply")) return next_of_reply(tokens, text, certain);
    const std::vector<std::string_view> cues = cues_in(text);
    if (cues.empty()) return std::nullopt;
    const size_t cue = cues.back().data() - text.data();
    const size_t header = std::min(text.find(turns_.header, cue), text.size());
    const size_t start = header < text.size() ? header + turns_.header.size() : cue + cues.back().size();
    const std::string_view said = std::string_view(text).substr(start);
    if (certain && (said == "<think>\n" || said == "<think>\n\n</think>\n\n")) {
      prompts_.append(
          to_text({{"tokens", std::vector(tokens.begin(), tokens.end())}, {"text", text}, {"evaluated", evaluated_}}) +
          "\n");
    }
    const std::optional<std::string> script = script_for(std::string_view(text).substr(0, header));
    if (!script) return std::nullopt;
    if (script->starts_with(said)) return token_at(*script, said.size());

    // The reasoning was switched off or cut short; the answer is still the script's.
    const size_t thought = said.find(kEndOfThought);
    if (thought == std::string_view::npos) return std::nullopt;
    const std::string_view answer = std::string_view(*script).substr(script->find(kEndOfThought));
    if (!answer.starts_with(said.substr(thought))) return std::nullopt;
    return token_at(answer, said.size() - thought);
  }

  // Whatever does not continue the latest prompt with that reply is a new prompt.
  std::optional<Token> next_of_reply(std::span<const Token> tokens, const std::string& text, bool certain) {
    const std::string reply = read_file(stage_.folder / "reply");
    if (!text.starts_with(prompt_) || !reply.starts_with(text.substr(prompt_.size())) || prompt_.empty()) {
      if (!certain) return std::nullopt;
      prompt_ = text;
      prompts_.append(to_text({{"tokens", std::vector(tokens.begin(), tokens.end())}, {"text", text}}) + "\n");
    }
    return token_at(reply, text.size() - prompt_.size());
  }

  // In the text's order.
  [[nodiscard]] std::vector<std::string_view> cues_in(std::string_view text) const {
    std::vector<std::string_view> found;
    for (const std::string_view cue : turns_.cues) {
      for (size_t at = 0; !cue.empty() && (at = text.find(cue, at)) != std::string_view::npos; ++at) {
        found.push_back(text.substr(at, cue.size()));
      }
    }
    std::ranges::sort(found, {}, [](std::string_view cue) { return cue.data(); });
    return found;
  }

  [[nodiscard]] std::optional<std::string> script_for(std::string_view history) const {
    const size_t mark = history.rfind(kMark);
    if (mark == std::string_view::npos) return std::nullopt;
    history.remove_prefix(mark + kMark.size());
    const size_t turn = cues_in(history).size();
    const std::filesystem::path file = stage_.folder / fmt::format("{}.{}", history.substr(0, history.find(']')), turn);
    if (turn > 0 && !exists(file)) return std::nullopt;  // a draft may run on into a turn that never comes
    return read_file(file) + std::string(turns_.end);
  }

  // The token of `script` that starts at this byte.
  [[nodiscard]] std::optional<Token> token_at(std::string_view script, size_t offset) const {
    size_t at = 0;
    for (const Token token : tokenizer_->encode(script)) {
      if (at == offset) return token;
      at += tokenizer_->bytes(token).size();
    }
    return std::nullopt;
  }

  std::unique_ptr<Runner> model_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  Turns turns_;
  std::string prompt_;
  Stage stage_;
  std::vector<Chunk> chunks_;  // of the last step
  AppendFile prompts_;
  size_t evaluated_ = 0;
};

class ServeScripts final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    model_.declare(arguments);
    address_.declare(arguments);
    arguments.text("--scripts", "FOLDER", folder_, "");
    model_.declare_replies(arguments);
    arguments.number("--step-ms", step_ms_, "", 0);
    arguments.number("--keep-alive-ms", address_.options.keep_alive, "", 1);
    arguments.number("--max-queue", model_.options.max_queue, "", 0);
  }

  int run() override {
    if (step_ms_ > 0) model_.options.speculate = false;  // a slow model is slow for every token
    Server server(address_.options, settings_under(model_));
    const auto tokenizer = read_text_settings(open_model_files(model_.name)).tokenizer;
    model_.options.device = "cpu";  // the script keeps its place in the state's own bytes
    Engine engine = open_engine(model_.name, model_.options, [&](std::unique_ptr<Runner> runner) {
      return std::make_unique<ScriptedRunner>(std::move(runner), tokenizer, Stage{folder_, step_ms_});
    });
    Interrupts interrupts;
    std::string name = engine.info().name;
    server.models().fix(std::move(engine), std::move(name), model_at(model_.name), model_);
    server.open();
    logger().info("serving scripts at {}", server.url());
    interrupts.wait();
    return 0;
  }

 private:
  ModelArguments model_;
  ServerArguments address_;
  std::string folder_;
  int step_ms_ = 0;
};

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  const hone::VerbEntry verb{"serve", "", [] { return std::unique_ptr<hone::Verb>(new hone::ServeScripts); }};
  return hone::run_command_line({&verb, 1}, argc, argv);
}
