"""Hone's token ids against those of Transformers and of the tokenizers package."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import tokenizers
from markers import MARKERS
from tiny_gguf import write_gguf
from tiny_tokenizers import BYTES, CONTROL, TEXTS, published, train
from tokenizers import pre_tokenizers


def gguf_of(path, tokens, control, **keys):
    keys = {"tokens": tokens, "token_type": [3 if token in control else 1 for token in tokens]} | keys
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    return write_gguf(path, "llama", keys, {"unused": np.zeros(32, np.float32)})


def byte_level_gguf(path, tokenizer, pre, **keys):
    description = json.loads(tokenizer.to_str())
    tokens = [tokenizer.id_to_token(token) for token in range(tokenizer.get_vocab_size())]
    control = {token["content"] for token in description["added_tokens"]}
    merges = [" ".join(merge) for merge in description["model"]["merges"]]
    return gguf_of(path, tokens, control, **{"model": "gpt2", "pre": pre, "merges": merges} | keys)


def folder_of(path, tokenizer=None, **files):
    from safetensors.numpy import save_file

    save_file({"unused": np.zeros(32, np.float32)}, path / "model.safetensors")
    for name, contents in ({"config": {}} | files).items():
        (path / f"{name}.json").write_text(json.dumps(contents))
    if tokenizer:
        tokenizer.save(str(path / "tokenizer.json"))
    return path


def check_ids(probe, model, tokenizer, texts=TEXTS):
    ours = probe(model, [{"encode": text} for text in texts])
    for text, ids in zip(texts, ours, strict=True):
        assert ids == tokenizer.encode(text, add_special_tokens=False).ids, ascii(text)
    return ours


@pytest.fixture(scope="module")
def byte_level():
    whole_text = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return train(whole_text, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())


@pytest.mark.parametrize("source", ["folder", "gguf"])
def test_real_model(probe, real_model, real_tokenizer, tmp_path, source):
    tokenizer = real_tokenizer.backend_tokenizer
    model = real_model if source == "folder" else byte_level_gguf(tmp_path / "m.gguf", tokenizer, "smollm")
    ids = check_ids(probe, model, tokenizer)
    assert probe(model, [{"decode": tokens} for tokens in ids]) == tokenizer.decode_batch(ids, False)


@pytest.mark.parametrize("pre", ["gpt-2", "qwen2", "qwen35", "llama-bpe", "tekken", "gpt-4o"])
def test_pre_tokenizers(probe, byte_level, tmp_path, pre):
    tokenizer = published(pre, *byte_level)
    check_ids(probe, byte_level_gguf(tmp_path / "m.gguf", tokenizer, pre), tokenizer)
    check_ids(probe, folder_of(tmp_path, tokenizer), tokenizer)


def test_sentencepiece_folder(probe, tmp_path):
    from transformers import LlamaTokenizer

    specials = ["<unk>", "<s>", "</s>", *BYTES]
    vocab, merges = train(pre_tokenizers.Metaspace(), special_tokens=specials, limit_alphabet=70)
    tokenizer = LlamaTokenizer(vocab=vocab, merges=merges, add_bos_token=True).backend_tokenizer
    tokenizer.add_special_tokens(CONTROL)
    model = folder_of(tmp_path, tokenizer)
    check_ids(probe, model, tokenizer)
    ids = tokenizer.encode("a 𓆣\n b", add_special_tokens=False).ids
    assert probe(model, [{"decode": ids}]) == [" a 𓆣\n b"]
    (settings,) = probe(model, [{}])
    assert (settings["start"], settings["pads"]) == (vocab["<s>"], True)


@pytest.fixture(scope="module")
def gemma_pieces():
    specials = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *BYTES]
    return train(
        pre_tokenizers.Metaspace(prepend_scheme="never", split=False), special_tokens=specials, limit_alphabet=70
    )


def gemma_tokenizer(pieces, family):
    from transformers import GemmaTokenizer

    tokenizer = GemmaTokenizer(*pieces, add_bos_token=True).backend_tokenizer
    tokenizer.add_special_tokens(CONTROL + MARKERS[family])
    return tokenizer


@pytest.mark.parametrize("source", ["folder", "gguf"])
def test_gemma4(probe, gemma_pieces, tmp_path, source):
    tokenizer = gemma_tokenizer(gemma_pieces, "gemma4")
    model = folder_of(tmp_path, tokenizer)
    if source == "gguf":
        # As published files have them: some markers are user-defined or normal, and early ones ask for no <bos>.
        tokens = [tokenizer.id_to_token(token) for token in range(tokenizer.get_vocab_size())]
        types = dict.fromkeys(["<pad>", "<bos>", "<unk>", "<mask>", "<turn|>", *CONTROL], 3) | dict.fromkeys(BYTES, 6)
        types |= dict.fromkeys(["<|channel>", "<channel|>", "<|tool_call>", "<|tool_response>", '<|"|>'], 4)
        keys = {"model": "gemma4", "merges": [" ".join(merge) for merge in gemma_pieces[1]], "bos_token_id": 2}
        keys |= {"token_type": [types.get(token, 1) for token in tokens], "add_bos_token": False}
        model = gguf_of(tmp_path / "m.gguf", tokens, (), **keys)
    ids = check_ids(probe, model, tokenizer, [*TEXTS, " a ".join(["<bos>", *MARKERS["gemma4"], "<eos>"])])
    assert probe(model, [{"decode": tokens} for tokens in ids]) == tokenizer.decode_batch(ids, False)
    (settings,) = probe(model, [{}])
    assert (settings["start"], settings["pads"]) == (2, False)
    assert set(map(tokenizer.id_to_token, settings["stops"])) == {"<eos>", "<turn|>", "<|tool_response>", "<|im_end|>"}


def test_gemma3s_added_spaces_and_html_are_text(probe, gemma_pieces, tmp_path):
    tokenizer = gemma_tokenizer(gemma_pieces, "gemma3")
    tokenizer.add_tokens(
        [tokenizers.AddedToken(text, normalized=False) for text in ["▁▁", "\n", "\n\n", "<td>", "</td>"]]
    )
    model = folder_of(tmp_path, tokenizer)
    text = "<td>a</td>\n\n\n  b▁▁c"
    ids = check_ids(probe, model, tokenizer, [*TEXTS, text])
    assert probe(model, [{"decode": tokens} for tokens in ids]) == tokenizer.decode_batch(ids, False)
    chat = {"template": "{{ messages[0].content }}", "messages": [{"role": "user", "content": text}]}
    assert probe(model, [chat])[0]["tokens"] == [tokenizer.token_to_id("<bos>"), *ids[-1]]


@pytest.mark.parametrize(
    ("markers", "ends"), [(MARKERS["harmony"], {"<|return|>", "<|call|>"}), (["<|end|>"], {"<|end|>"})]
)
def test_the_end_of_a_message_ends_a_reply_unless_replies_have_several(probe, byte_level, tmp_path, markers, ends):
    tokenizer = published("gpt-4o", *byte_level)
    tokenizer.add_special_tokens(markers)
    keys = {"bos_token_id": 0, "eot_token_id": tokenizer.token_to_id("<|end|>")}
    (settings,) = probe(byte_level_gguf(tmp_path / "m.gguf", tokenizer, "gpt-4o", **keys), [{}])
    assert set(map(tokenizer.id_to_token, settings["stops"])) == ends | {"<|im_end|>"}
    assert settings["start"] == -1


def test_sentencepiece_gguf_joins_the_best_pair_first(probe, tmp_path):
    pieces = {"<s>": 0, "<0xC3>": 0, "<0xA9>": 0, "bc": -1, "ab": -2, "▁a": -3} | dict.fromkeys("▁abc<s>", -9)
    pieces |= {"<s": -4}
    scores = [float(score) for score in pieces.values()]
    model = gguf_of(tmp_path / "m.gguf", list(pieces), {"<s>"}, model="llama", scores=scores, bos_token_id=0)
    ids, settings = probe(model, [{"encode": "abc abé"}, {}])
    assert [list(pieces)[token] for token in ids] == ["▁a", "bc", "▁", "ab", "<0xC3>", "<0xA9>"]
    assert settings["start"] == 0


def test_defaults_come_from_the_model(probe, byte_level, tmp_path):
    tokenizer = published("qwen2", *byte_level)
    generation = {"temperature": 0.25, "top_k": 7, "eos_token_id": [3, 5]}
    folder_of(tmp_path, tokenizer, generation_config=generation, tokenizer_config={"chat_template": "config"})
    ends = sorted([3, 5, tokenizer.token_to_id("<|im_end|>"), tokenizer.token_to_id("<|endoftext|>")])
    question = {"messages": [{"role": "user", "content": "?"}]}
    settings, chat = probe(tmp_path, [{}, question])
    assert settings == {"start": -1, "pads": False, "stops": ends, "temperature": 0.25, "top_k": 7}
    assert chat["text"] == "config"
    (tmp_path / "chat_template.jinja").write_bytes("\ufefffile\r\n{{ 1 }}\r\n".encode())
    assert probe(tmp_path, [question])[0]["text"] == "file\n1"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pre": "novel"}, 'pre-tokenizer "novel" is not supported'),
        ({"model": "rwkv"}, 'tokenizer "rwkv" is not supported'),
        ({"model": "no_vocab"}, "has no tokenizer"),
        ({"merges": ["nospace"]}, "is not a pair"),
        ({"merges": ["a missing"]}, "damaged"),
        ({"token_type": [1]}, "damaged"),
        ({"add_bos_token": True, "bos_token_id": 99999}, "start token 99999"),
    ],
)
def test_bad_tokenizers(probe, byte_level, tmp_path, keys, message):
    model = byte_level_gguf(tmp_path / "m.gguf", published("qwen2", *byte_level), **{"pre": "qwen2"} | keys)
    with pytest.raises(RuntimeError, match=message) as error:
        probe(model, [])
    assert str(error.value).count("\n") == 1


def test_example_program(build, tiny_model, tmp_path):
    def run(model):
        command = [build / "bin/example_chat", model]
        return subprocess.run(command, input="Hi.\n", capture_output=True, text=True, check=False)

    folder = tiny_model("llama", max_position_embeddings=48).folder
    assert run(folder).stdout.endswith("prompt tokens were cached]\n")
    bare = shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    assert "no tokenizer.json" in run(bare).stderr
