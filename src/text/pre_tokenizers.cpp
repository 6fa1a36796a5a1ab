#include "text/pre_tokenizers.h"

#include <algorithm>
#include <ranges>

// The patterns are those of the models' own tokenizer.json files.
namespace hone {
namespace {

// Macros, so that the parts join as string literals do.
#define CONTRACTION R"((?i:'s|'t|'re|'ve|'m|'ll|'d))"
#define LEAD R"([^\r\n\p{L}\p{N}]?)"
#define UPPER R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])"
#define LOWER R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])"
#define CASED_WORD(ending) LEAD UPPER "*" LOWER "+" ending "|" LEAD UPPER "+" LOWER "*" ending
#define SYMBOLS R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)"
#define SYMBOLS_AND_SLASHES R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)"
#define SPACES R"(|\s*[\r\n]+|\s+(?!\S)|\s+)"

constexpr std::string_view kDigit = R"(\p{N})";
constexpr std::string_view kThreeDigits = R"(\p{N}{1,3})";
constexpr std::string_view kLineEnd = R"([\r\n])";
constexpr std::string_view kGpt2 = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2 = CONTRACTION "|" LEAD R"(\p{L}+|\p{N})" SYMBOLS SPACES;
constexpr std::string_view kLlama3 = CONTRACTION "|" LEAD R"(\p{L}+|\p{N}{1,3})" SYMBOLS SPACES;
constexpr std::string_view kGpt4o = CASED_WORD(CONTRACTION "?") R"(|\p{N}{1,3})" SYMBOLS_AND_SLASHES SPACES;
constexpr std::string_view kBloom = R"( ?[^(\s|.,!?…。，、।۔،)]+)";
constexpr std::string_view kDeepSeekScripts = R"([\x{4E00}-\x{9FA5}\x{800}-\x{4E00}\x{AC00}-\x{D7FF}]+)";
// DeepSeek lists its letters one by one. They are those with a case, less a few blocks.
constexpr std::string_view kDeepSeekLetters =
    R"(\s?[\p{Lu}\p{Ll}\p{Lt}&&[^\x{560}-\x{588}\x{10C7}-\x{10FF}\x{1C80}-\x{1C8A}\x{2D00}-\x{2D2D}\x{A790}-\x{A7FA})"
    R"(\x{AB30}-\x{AB68}\x{10570}-\x{105BC}\x{16E40}-\x{16E7F}\x{1D400}-\x{1DF2A}]]+)";

constexpr std::array kPreTokenizers{
    PreTokenizer{"default gpt-2 phi-2 mpt olmo gigachat a.x-4.0 mellum trillion granite-docling exaone4 jais", {kGpt2}},
    PreTokenizer{"smollm starcoder refact command-r codeshell exaone minerva-7b mellum2", {kDigit, kGpt2}},
    PreTokenizer{"falcon", {R"([\p{P}$+<=>^~|`]+)", kGpt2, "[0-9][0-9][0-9]"}},
    PreTokenizer{"bloom poro-chat gpt3-finnish", {kBloom}},
    PreTokenizer{"viking", {kBloom, kDigit}},

    PreTokenizer{.names = "qwen2 deepseek-r1-qwen", .patterns = {kQwen2}, .nfc = true},
    PreTokenizer{"megrez kormo f2llmv2 domyn-edge stablelm2 hunyuan solar-open grok-2", {kQwen2}},
    PreTokenizer{.names = "qwen35",
                 .patterns = {CONTRACTION "|" LEAD R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" SPACES},
                 .nfc = true},
    PreTokenizer{"ufakzeka", {LEAD R"(\p{L}+|\p{N})" SYMBOLS SPACES}},
    PreTokenizer{"seed-coder", {CONTRACTION "|" LEAD R"(\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+)" SPACES}},

    PreTokenizer{.names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2 jina-v5-nano",
                 .patterns = {kLlama3},
                 .whole_words = true,
                 .start_token = true},
    PreTokenizer{"dbrx smaug-bpe chatglm-bpe", {kLlama3}},
    PreTokenizer{.names = "glm4 glm5", .patterns = {kLlama3}, .whole_words = true},
    PreTokenizer{"laguna", {R"([^\n]+|\n+)", kQwen2}},
    PreTokenizer{.names = "minicpm5",
                 .patterns = {kThreeDigits, CONTRACTION "|" LEAD R"(\p{L}+|\p{N}+)" SYMBOLS SPACES},
                 .whole_words = true},

    PreTokenizer{.names = "gpt-4o llama4", .patterns = {kGpt4o}, .whole_words = true},
    PreTokenizer{"kanana2 talkie minimax-m2", {kGpt4o}},
    PreTokenizer{.names = "tekken pixtral",
                 .patterns = {CASED_WORD("") R"(|\p{N})" SYMBOLS_AND_SLASHES SPACES},
                 .whole_words = true,
                 .start_token = true},
    PreTokenizer{
        .names = "tekken-num3",
        .patterns = {CASED_WORD("") R"(|\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\p{N}{1,2})" SYMBOLS_AND_SLASHES SPACES},
        .whole_words = true,
        .start_token = true},

    PreTokenizer{"deepseek-coder", {kLineEnd, R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekScripts, kDigit}},
    PreTokenizer{"deepseek-llm",
                 {kLineEnd, kDeepSeekLetters, R"(\s?[!-/:-~！-／：-～‘-‟\x{3000}-。]+)", R"(\s+$)", kDeepSeekScripts,
                  R"(\p{N}+)"}},
    PreTokenizer{"deepseek-v3 hunyuan-dense joyai-llm",
                 {kThreeDigits, R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)",
                  R"([[:punct:]][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*)" SPACES}},

    PreTokenizer{.names = "gemma4 domyn-small sarvam-moe", .byte_level = false},
};

#undef CONTRACTION
#undef LEAD
#undef UPPER
#undef LOWER
#undef CASED_WORD
#undef SYMBOLS
#undef SYMBOLS_AND_SLASHES
#undef SPACES

}  // namespace

const PreTokenizer* find_pre_tokenizer(std::string_view name) {
  for (const PreTokenizer& known : kPreTokenizers) {
    for (const auto own : std::views::split(known.names, ' ')) {
      if (std::ranges::equal(own, name)) return &known;
    }
  }
  return nullptr;
}

}  // namespace hone
