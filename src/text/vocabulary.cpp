#include "text/vocabulary.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "base/base64.h"
#include "base/fail.h"
#include "format/shard.h"
#include "text/pre_tokenizers.h"

namespace hone {
namespace {

using nlohmann::json;

constexpr size_t kMaxTokens = 1 << 22;
constexpr size_t kMaxPieceBytes = 256;

std::string settings(const json& normalizer, const json& pre_tokenizer, json model) {
  model.emplace("type", "BPE");
  model.emplace("vocab", json::object());
  if (model["type"] == "BPE") model["merges"] = json::array();
  return json{{"normalizer", normalizer}, {"pre_tokenizer", pre_tokenizer}, {"model", model}}.dump();
}

// The settings of a GGUF's "gpt2" tokenizer, which may be any BPE with a list of merges.
void describe_bpe(const json& metadata, const PreTokenizer& pre, Vocabulary& vocabulary) {
  json normalizers = json::array();
  if (metadata.value("tokenizer.ggml.normalizer.nfc", pre.nfc)) normalizers.push_back({{"type", "NFC"}});
  if (metadata.value("tokenizer.ggml.normalizer.lowercase", false)) normalizers.push_back({{"type", "Lowercase"}});

  json steps = json::array();
  for (const std::string_view pattern : pre.patterns) {
    if (pattern.empty()) break;
    steps.push_back(
        {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}, {"invert", false}});
  }
  vocabulary.byte_level = pre.byte_level;
  if (pre.byte_level) {
    steps.push_back(
        {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", false}});
  } else {
    const std::string scheme = metadata.value("tokenizer.ggml.metaspace.prepend_scheme", "never");
    vocabulary.space_prefix = scheme != "never";
    steps.push_back({{"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", scheme}, {"split", false}});
  }
  vocabulary.settings =
      settings({{"type", "Sequence"}, {"normalizers", normalizers}}, {{"type", "Sequence"}, {"pretokenizers", steps}},
               {{"ignore_merges", pre.whole_words}, {"byte_fallback", !pre.byte_level}});
}

std::string sentencepiece_settings(bool space_prefix) {
  json steps = json::array();
  if (space_prefix) steps.push_back({{"type", "Prepend"}, {"prepend", "▁"}});
  steps.push_back({{"type", "Replace"}, {"pattern", {{"String", " "}}}, {"content", "▁"}});
  return settings({{"type", "Sequence"}, {"normalizers", steps}}, nullptr, {{"byte_fallback", true}});
}

json unigram_options(const std::string& unknown, bool byte_fallback) {
  return {{"type", "Unigram"},
          {"vocab", json::array({json::array({unknown, 0})})},
          {"unk_id", 0},
          {"byte_fallback", byte_fallback}};
}

const std::string& unknown_spelling(const json& metadata, const Vocabulary& vocabulary) {
  const size_t token = metadata.at("tokenizer.ggml.unknown_token_id");
  if (token >= vocabulary.spellings.size()) fail("the tokenizer's unknown token is not among its tokens");
  return vocabulary.spellings[token];
}

// A GGUF marks the pieces that begin a word, where WordPiece marks those that do not.
void describe_word_piece(const json& metadata, Vocabulary& vocabulary) {
  constexpr std::string_view kSpace = "▁";
  for (size_t token = 0; std::string& spelling : vocabulary.spellings) {
    const bool bracketed = spelling.starts_with('[') && spelling.ends_with(']');
    if (vocabulary.kinds[token++] != TokenKind::normal || bracketed) continue;
    spelling = spelling.starts_with(kSpace) ? spelling.substr(kSpace.size()) : "##" + spelling;
  }
  const bool lower = metadata.value("tokenizer.ggml.normalizer.lowercase", true);
  vocabulary.settings = settings({{"type", "BertNormalizer"},
                                  {"clean_text", true},
                                  {"handle_chinese_chars", true},
                                  {"strip_accents", metadata.value("tokenizer.ggml.normalizer.strip_accents", lower)},
                                  {"lowercase", lower}},
                                 {{"type", "BertPreTokenizer"}},
                                 {{"type", "WordPiece"},
                                  {"unk_token", unknown_spelling(metadata, vocabulary)},
                                  {"continuing_subword_prefix", "##"},
                                  {"max_input_chars_per_word", 100}});
}

void describe_unigram(const json& metadata, Vocabulary& vocabulary) {
  json normalizers = json::array();
  if (const auto map = metadata.find("tokenizer.ggml.precompiled_charsmap"); map != metadata.end() && !map->empty()) {
    // Some of Ollama's files have it in base64 already, a character at a time.
    std::string bytes;
    for (const json& item : *map)
      bytes += item.is_string() ? item.get<std::string>() : std::string(1, item.get<char>());
    normalizers.push_back(
        {{"type", "Precompiled"}, {"precompiled_charsmap", map->front().is_string() ? bytes : to_base64(bytes)}});
  }
  json steps = json::array();
  if (metadata.value("tokenizer.ggml.remove_extra_whitespaces", false)) steps.push_back({{"type", "WhitespaceSplit"}});
  const char* scheme = metadata.value("tokenizer.ggml.add_space_prefix", true) ? "always" : "never";
  steps.push_back({{"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", scheme}, {"split", true}});
  vocabulary.settings =
      settings({{"type", "Sequence"}, {"normalizers", normalizers}}, {{"type", "Sequence"}, {"pretokenizers", steps}},
               unigram_options(unknown_spelling(metadata, vocabulary), false));
  vocabulary.scores = metadata.at("tokenizer.ggml.scores").get<std::vector<double>>();
}

Framing gguf_framing(const json& metadata, std::string_view model, std::optional<Token> start) {
  const auto first_of = [&](std::initializer_list<const char*> names) {
    for (const char* name : names) {
      const auto found = metadata.find(fmt::format("tokenizer.ggml.{}_token_id", name));
      if (found != metadata.end()) return std::vector{found->get<Token>()};
    }
    return std::vector<Token>();
  };
  if (model == "bert") {
    const std::vector<Token> separator = first_of({"seperator", "sep", "eos"});
    return {first_of({"cls", "bos"}), separator, separator, /*segments=*/true};
  }
  Framing framing;
  if (start) framing.before = {*start};
  if (metadata.value("tokenizer.ggml.add_eos_token", model == "t5")) framing.after = first_of({"eos"});
  for (int twice = 0; twice < 2; ++twice) std::ranges::copy(framing.after, std::back_inserter(framing.between));
  return framing;
}

// Each is "left right" or [left, right].
void read_merges(const json& merges, Vocabulary& vocabulary) {
  vocabulary.merges.reserve(merges.size());
  for (const json& merge : merges) {
    if (merge.is_array()) {
      vocabulary.merges.emplace_back(merge.at(0), merge.at(1));
      continue;
    }
    const auto& text = merge.get_ref<const std::string&>();
    const size_t space = text.find(' ', 1);
    if (space == std::string::npos) fail("merge {} of the tokenizer is not a pair", vocabulary.merges.size());
    vocabulary.merges.emplace_back(text.substr(0, space), text.substr(space + 1));
  }
}

// SentencePiece joins whichever two neighbours make the piece with the highest score.
void derive_merges(const json& scores, Vocabulary& vocabulary) {
  std::unordered_map<std::string_view, size_t> pieces;
  for (size_t token = 0; token < vocabulary.spellings.size(); ++token) {
    if (vocabulary.kinds[token] == TokenKind::normal) pieces.emplace(vocabulary.spellings[token], token);
  }
  std::vector<std::tuple<float, size_t, size_t>> ranked;  // minus the score, left, right
  for (const auto& [piece, token] : pieces) {
    const auto score = scores.at(token).get<float>();
    if (piece.size() > kMaxPieceBytes || std::isnan(score)) continue;
    for (size_t cut = 1; cut < piece.size(); ++cut) {
      const auto left = pieces.find(piece.substr(0, cut));
      const auto right = pieces.find(piece.substr(cut));
      if (left != pieces.end() && right != pieces.end()) ranked.emplace_back(-score, left->second, right->second);
    }
  }
  std::ranges::sort(ranked);
  for (const auto& [rank, left, right] : ranked) {
    vocabulary.merges.emplace_back(vocabulary.spellings[left], vocabulary.spellings[right]);
  }
}

TokenKind gguf_kind(int type) {
  switch (type) {
    case 2:  // unknown
    case 3:
      return TokenKind::control;
    case 4:
      return TokenKind::added;
    case 5:
      return TokenKind::unused;
    default:
      return TokenKind::normal;
  }
}

// All of Gemma 4's markup is special in its tokenizer.json, but converters mark some of it as added, or as normal.
bool is_gemma4_markup(std::string_view spelling) {
  const bool tag = spelling.size() >= 5 && spelling.starts_with('<') && spelling.ends_with('>');
  return tag && (spelling.starts_with("<|") || spelling.ends_with("|>") || spelling == "<eos>" || spelling == "<bos>");
}

// The step of this type, whether it stands alone or in a sequence.
const json* find_step(const json& step, const char* sequence_key, std::string_view type) {
  if (!step.is_object()) return nullptr;
  if (step.value("type", "") == type) return &step;
  if (!step.contains(sequence_key)) return nullptr;
  for (const json& inner : step[sequence_key]) {
    if (const json* found = find_step(inner, sequence_key, type)) return found;
  }
  return nullptr;
}

Framing json_framing(const json& post_processor) {
  for (const std::string_view type : {"BertProcessing", "RobertaProcessing"}) {
    if (const json* step = find_step(post_processor, "processors", type)) {
      const bool bert = type == "BertProcessing";
      const Token separator = step->at("sep").at(1);
      return {{step->at("cls").at(1).get<Token>()}, std::vector(bert ? 1 : 2, separator), {separator}, bert};
    }
  }
  const json* step = find_step(post_processor, "processors", "TemplateProcessing");
  if (step == nullptr) return {};
  Framing framing;
  // The runs of tokens before, between and after its texts.
  const auto runs = [&](const char* form) {
    std::vector<std::vector<Token>> all(1);
    for (const json& item : step->at(form)) {
      if (item.contains("Sequence")) {
        all.emplace_back();
        framing.segments = item["Sequence"].value("type_id", 0) != 0;
        continue;
      }
      for (const json& token :
           step->at("special_tokens").at(item.at("SpecialToken").at("id").get<std::string>()).at("ids"))
        all.back().push_back(token);
    }
    all.resize(3);
    return all;
  };
  const auto single = runs("single");
  framing.before = single[0];
  framing.after = single[1];
  framing.between = runs("pair")[1];
  return framing;
}

void define(Vocabulary& vocabulary, size_t token, const std::string& spelling, TokenKind kind) {
  if (token >= kMaxTokens) fail("the tokenizer has token {}, past the limit of {}", token, kMaxTokens);
  if (token >= vocabulary.spellings.size()) {
    vocabulary.spellings.resize(token + 1);
    vocabulary.kinds.resize(token + 1, TokenKind::unused);
  }
  vocabulary.spellings[token] = spelling;
  vocabulary.kinds[token] = kind;
}

}  // namespace

Vocabulary vocabulary_from_gguf(const json& metadata) {
  const std::string model = metadata.value("tokenizer.ggml.model", "none");
  if (model == "none" || model == "no_vocab") fail("the file has no tokenizer; convert the model again with its own");
  if (model != "gpt2" && model != "llama" && model != "gemma4" && model != "bert" && model != "t5") {
    fail("the model's tokenizer {} is not supported; Hone reads gpt2, llama, gemma4, bert and t5", quote(model));
  }

  Vocabulary vocabulary{.byte_level = false};
  const json& tokens = metadata.at("tokenizer.ggml.tokens");
  const auto types = metadata.find("tokenizer.ggml.token_type");
  for (size_t token = tokens.size(); token-- > 0;) {
    const TokenKind kind = types == metadata.end() ? TokenKind::normal : gguf_kind(types->at(token));
    const auto& spelling = tokens.at(token).get_ref<const std::string&>();
    define(vocabulary, token, spelling, model == "gemma4" && is_gemma4_markup(spelling) ? TokenKind::control : kind);
  }

  const auto adds_start = [&](bool usually) { return metadata.value("tokenizer.ggml.add_bos_token", usually); };
  bool wants_start = true;  // early files of Gemma 4 wrongly say otherwise
  if (model == "gpt2") {
    const std::string name = metadata.value("tokenizer.ggml.pre", "default");
    const PreTokenizer* pre = find_pre_tokenizer(name);
    if (pre == nullptr) {
      fail(
          "the model's pre-tokenizer {} is not supported; use its safetensors folder, whose tokenizer.json describes "
          "it",
          quote(name));
    }
    wants_start = adds_start(pre->start_token);
    describe_bpe(metadata, *pre, vocabulary);
    if (metadata.contains("tokenizer.ggml.merges")) read_merges(metadata["tokenizer.ggml.merges"], vocabulary);
  } else if (model == "bert") {
    describe_word_piece(metadata, vocabulary);
  } else if (model == "t5") {
    describe_unigram(metadata, vocabulary);
  } else if (model == "gemma4") {
    vocabulary.settings = sentencepiece_settings(false);
    read_merges(metadata.at("tokenizer.ggml.merges"), vocabulary);
  } else {
    wants_start = adds_start(true);
    vocabulary.space_prefix = metadata.value("tokenizer.ggml.add_space_prefix", true);
    vocabulary.settings = sentencepiece_settings(vocabulary.space_prefix);
    derive_merges(metadata.at("tokenizer.ggml.scores"), vocabulary);
  }
  if (wants_start && metadata.contains("tokenizer.ggml.bos_token_id")) {
    vocabulary.start = metadata["tokenizer.ggml.bos_token_id"].get<Token>();
  }
  vocabulary.framing = gguf_framing(metadata, model, vocabulary.start);
  return vocabulary;
}

Vocabulary vocabulary_from_json(const json& tokenizer, bool lower_case) {
  const json& model = tokenizer.at("model");
  // The oldest files name no type.
  const std::string type = model.value("type", model.at("vocab").is_array()                 ? "Unigram"
                                               : model.contains("max_input_chars_per_word") ? "WordPiece"
                                                                                            : "BPE");
  if (type != "BPE" && type != "WordPiece" && type != "Unigram") {
    fail("the tokenizer's model {} is not supported; Hone reads BPE, WordPiece and Unigram", quote(type));
  }

  Vocabulary vocabulary;
  for (const auto& [spelling, entry] : model.at("vocab").items()) {
    if (type != "Unigram") {
      define(vocabulary, entry, spelling, TokenKind::normal);
    } else {
      define(vocabulary, vocabulary.scores.size(), entry.at(0), TokenKind::normal);
      vocabulary.scores.push_back(entry.at(1));
    }
  }
  for (const json& added : tokenizer.value("added_tokens", json::array())) {
    const TokenKind kind = added.value("special", false) ? TokenKind::control : TokenKind::added;
    define(vocabulary, added.at("id"), added.at("content"), kind);
  }
  if (type == "BPE") read_merges(model.at("merges"), vocabulary);

  json options{{"type", type}};
  for (const char* key : {"unk_token", "fuse_unk", "byte_fallback", "ignore_merges"}) {
    if (model.contains(key)) options[key] = model[key];
  }
  if (type == "WordPiece") {
    for (const char* key : {"continuing_subword_prefix", "max_input_chars_per_word"}) options[key] = model.at(key);
  }
  if (type == "Unigram") {
    const size_t unknown = model.at("unk_id");
    options = unigram_options(model.at("vocab").at(unknown).at(0), model.value("byte_fallback", false));
  }
  const json pre_tokenizer = tokenizer.value("pre_tokenizer", json());
  vocabulary.byte_level = find_step(pre_tokenizer, "pretokenizers", "ByteLevel") != nullptr;
  json normalizer = tokenizer.value("normalizer", json());
  if (lower_case) {
    json steps = json::array({{{"type", "Lowercase"}}});
    if (!normalizer.is_null()) steps.push_back(normalizer);
    normalizer = {{"type", "Sequence"}, {"normalizers", steps}};
  }
  const json* metaspace = find_step(pre_tokenizer, "pretokenizers", "Metaspace");
  vocabulary.space_prefix =
      type == "BPE" && (find_step(normalizer, "normalizers", "Prepend") != nullptr ||
                        (metaspace != nullptr && metaspace->value("prepend_scheme", "always") != "never"));
  vocabulary.settings = settings(normalizer, pre_tokenizer, options);
  vocabulary.framing = json_framing(tokenizer.value("post_processor", json()));
  if (!vocabulary.framing.before.empty()) vocabulary.start = vocabulary.framing.before[0];
  return vocabulary;
}

}  // namespace hone
