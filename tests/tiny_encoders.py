"""Tiny random embedding models and rerankers, in sentence-transformers' folders. That library is their oracle."""

import copy
import io
import json
import string

import published
import sentence_transformers
import sentencepiece
import torch
import transformers
from sentence_transformers.sentence_transformer import modules
from tiny_configs import COMMON, FAMILIES, LOCAL
from tiny_models import randomise
from tiny_tokenizers import CORPUS

BERT = {"hidden_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 160}
LONGEST = 200  # tokens
# As Qwen's model card has it.
QUESTION = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a web '
    "search query, retrieve relevant passages that answer the query\n<Query>: {}\n<Document>: {}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)


def word_piece(folder):
    letters = [*string.ascii_lowercase, *string.digits, *"ßø"]
    words = ["the", "and", "##ing", "##ed", "cafe", *"世界你好.,!?", *letters, *(f"##{letter}" for letter in letters)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    return transformers.BertTokenizer({token: index for index, token in enumerate(tokens)})


def unigram(folder):
    model = io.BytesIO()
    options = {"model_type": "unigram", "vocab_size": 400, "hard_vocab_limit": False, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(CORPUS), model_writer=model, **options)
    (folder / "sentencepiece.bpe.model").write_bytes(model.getvalue())
    return transformers.XLMRobertaTokenizer.from_pretrained(folder)


def qwen_tokenizer(folder, ends=True):
    tokenizer = published.byte_level_tokenizer("qwen2", published.CHATML)
    core = json.loads(tokenizer.backend_tokenizer.to_str())
    vocabulary = core["model"]["vocab"]
    for word in "yes", "no":  # in the place of the rarest merges
        if word not in vocabulary:
            vocabulary[word] = vocabulary.pop("".join(core["model"]["merges"].pop()))
    core = type(tokenizer.backend_tokenizer).from_str(json.dumps(core))
    if ends:
        end = ("<|endoftext|>", core.token_to_id("<|endoftext|>"))
        core.post_processor = published.tokenizers.processors.TemplateProcessing(
            "$A <|endoftext|>", "$A $B <|endoftext|>", [end]
        )
    names = dict.fromkeys(["eos_token", "pad_token"], "<|endoftext|>")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names)


def gemma_tokenizer(folder):
    tokenizer = published.gemma3_tokenizer(folder, ["<start_of_turn>", "<end_of_turn>"])
    tokenizer.add_eos_token = True
    return tokenizer


def decoder(family, **more):
    return copy.deepcopy(COMMON | FAMILIES[family][1] | {"bos_token_id": None, "eos_token_id": None} | more)


ROBERTA = BERT | {"max_position_embeddings": LONGEST + 2, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
PLAIN_ROPE = FAMILIES["gemma3"][1]["rope_parameters"] | {"full_attention": {"rope_type": "default", "rope_theta": 1e6}}
GEMMA = decoder("gemma3", rope_parameters=PLAIN_ROPE, use_bidirectional_attention=True, rms_norm_eps=1e-6)
assert LOCAL in PLAIN_ROPE
# model_type, its settings, its tokenizer, and its pooling or else its class of reranker.
ENCODERS = {
    "bert": ("bert", BERT | {"max_position_embeddings": LONGEST}, word_piece, "cls"),
    "xlm-roberta": ("xlm-roberta", ROBERTA, unigram, "mean"),
    "nomic-bert": ("nomic_bert", BERT, word_piece, "mean"),
    "embeddinggemma": ("gemma3_text", GEMMA, gemma_tokenizer, "mean"),
    "qwen3-embedding": ("qwen3", decoder("qwen3"), qwen_tokenizer, "lasttoken"),
    "bert-reranker": ("bert", BERT | {"num_labels": 1}, word_piece, transformers.AutoModelForSequenceClassification),
    "xlm-roberta-reranker": (
        "xlm-roberta",
        ROBERTA | {"num_labels": 1},
        unigram,
        transformers.AutoModelForSequenceClassification,
    ),
    "qwen3-reranker": (
        "qwen3",
        decoder("qwen3", tie_word_embeddings=True),
        lambda folder: qwen_tokenizer(folder, ends=False),
        transformers.AutoModelForCausalLM,
    ),
}
EMBEDDERS = [name for name in ENCODERS if "reranker" not in name]
RERANKERS = [name for name in ENCODERS if "reranker" in name]
# What the published configuration has besides, and llama.cpp's converter looks for.
NOMIC = {"n_positions": 8192, "max_trained_positions": 2048, "activation_function": "swiglu", "n_inner": 160}
NOMIC |= {"rotary_emb_fraction": 1.0, "rotary_emb_scale_base": None, "rotary_emb_base": 1000}
NOMIC |= dict.fromkeys(["causal", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias", "prenorm"], False)
NOMIC |= {"rotary_emb_interleaved": False}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


class TinyEncoder:
    def __init__(self, name, directory):
        torch.set_num_threads(1)
        kind, settings, make_tokenizer, pooling = ENCODERS[name]
        self.name, self.folder = name, directory / name
        self.folder.mkdir()
        self.tokenizer = make_tokenizer(self.folder)
        config = transformers.AutoConfig.for_model(kind, **settings | {"vocab_size": len(self.tokenizer)})
        model_class = transformers.AutoModel if isinstance(pooling, str) else pooling
        self.module = model_class.from_config(config, dtype=torch.float32).eval()
        randomise(self.module)
        for weight in self.module.parameters():
            weight.data = weight.data.bfloat16().float()  # so that a converter loses nothing by writing 16 bits
        self.module.save_pretrained(self.folder)
        self.tokenizer.save_pretrained(self.folder)
        if isinstance(pooling, str):
            self.add_modules(config.hidden_size, pooling)
        if kind == "nomic_bert":
            edit_json(self.folder / "config.json", **NOMIC)
        if kind == "gemma3_text":  # Transformers halves it each time that it reads it
            edit_json(self.folder / "config.json", sliding_window=settings["sliding_window"])

    def add_modules(self, width, pooling):
        stack = [modules.Transformer(str(self.folder), max_seq_length=LONGEST), modules.Pooling(width, pooling)]
        if self.name == "embeddinggemma":
            plain = {"bias": False, "activation_function": torch.nn.Identity()}
            stack += [modules.Dense(width, 256, **plain), modules.Dense(256, width, **plain)]
        sentence_transformers.SentenceTransformer(modules=[*stack, modules.Normalize()]).save(str(self.folder))

    def embed(self, texts):
        return sentence_transformers.SentenceTransformer(str(self.folder), device="cpu").encode(texts)

    @torch.no_grad()
    def scores(self, query, documents):
        if self.name != "qwen3-reranker":
            pairs = [self.tokenizer(query, document, return_tensors="pt") for document in documents]
            return [self.module(**pair).logits.item() for pair in pairs]
        prompts = [self.tokenizer(QUESTION.format(query, document), return_tensors="pt") for document in documents]
        answers = self.tokenizer.convert_tokens_to_ids(["yes", "no"])
        return [self.module(prompt.input_ids).logits[0, -1, answers].softmax(0)[0].item() for prompt in prompts]
