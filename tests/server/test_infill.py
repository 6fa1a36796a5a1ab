"""Fill in the middle."""

import json
import shutil

import pytest
from harness import counts, filler

MARKS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
PREFIX, SUFFIX = "def tide():\n    return ", "\n\nprint(tide())\n"
GREEDY = {"temperature": 0, "n_predict": 12}


@pytest.fixture(scope="module")
def coder(tiny_model, tmp_path_factory):
    from tiny_models import make_tokenizer

    def make(family):
        tokenizer = make_tokenizer()
        tokenizer.add_tokens(MARKS, special_tokens=True)
        model = tiny_model(family, vocab_size=len(tokenizer), max_position_embeddings=4096)
        folder = shutil.copytree(model.folder, tmp_path_factory.mktemp("coder") / family)
        tokenizer.save_pretrained(folder)
        return model.module, tokenizer, folder

    return make


def infill(server, prefix=PREFIX, suffix=SUFFIX, **fields):
    response = server.http.post("/infill", json={"input_prefix": prefix, "input_suffix": suffix} | GREEDY | fields)
    assert response.status_code == 200, response.text
    if not fields.get("stream"):
        return response.json()
    return [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: ")]


def test_each_route_gives_transformers_reply(coder, serve_model, ollama):
    module, tokenizer, folder = coder("qwen3")

    def expected(start=""):
        prompt = tokenizer(f"{start}{MARKS[0]}{PREFIX}{MARKS[1]}{SUFFIX}{MARKS[2]}", return_tensors="pt")
        ends = tokenizer.convert_tokens_to_ids([*MARKS, tokenizer.eos_token])
        tokens = module.generate(**prompt, max_new_tokens=12, do_sample=False, eos_token_id=ends)[0]
        length = prompt["input_ids"].shape[1]
        return length, tokenizer.decode(tokens[length:], skip_special_tokens=True)

    with serve_model(folder, "--kv", "f32", "--ollama") as server:
        reply = server.openai.completions.create(
            model="any", prompt=PREFIX, suffix=SUFFIX, temperature=0, max_tokens=12
        )
        assert (reply.usage.prompt_tokens, reply.choices[0].text) == expected()
        reply = ollama.Client(server.url).generate("any", PREFIX, SUFFIX, options={"temperature": 0, "num_predict": 12})
        assert reply.response == expected()[1]

        extra = [{"filename": "sea.py", "text": "DEPTH = 4\n"}]
        reply = infill(server, input_extra=extra)
        start = "<|repo_name|>myproject\n<|file_sep|>sea.py\nDEPTH = 4\n<|file_sep|>filename\n"
        assert (reply["tokens_evaluated"], reply["content"]) == expected(start)
        assert "".join(piece["content"] for piece in infill(server, input_extra=extra, stream=True)) == reply["content"]

        assert infill(server, PREFIX + MARKS[2])["tokens_evaluated"] > infill(server)["tokens_evaluated"] + 5
        assert infill(server, n_predict=0)["content"] == ""
        assert infill(server, filler(9000), filler(9000))["tokens_evaluated"] <= 4096


@pytest.mark.parametrize("family", ["qwen3", "qwen35"])
def test_typing_a_character_reuses_the_cache(family, coder, serve_model):
    above = "".join(filler(64) + "\n" for _ in range(20))
    with serve_model(coder(family)[2]) as server:
        for typed in ["r", "re", "ret", "re"]:
            fields = {"prompt": f"{above}    {typed}", "suffix": SUFFIX, "max_tokens": 4}
            prompt, cached, _ = counts(server.http.post("/v1/completions", json=fields).json())
            assert typed == "r" or prompt - cached <= len(f"\n    {typed}{SUFFIX}") + 2


def test_a_reply_ends_at_a_small_indent_or_when_its_time_is_up(chat_model, scripted):
    from tiny_models import make_tokenizer

    tokenizer = make_tokenizer()
    tokenizer.add_tokens(MARKS, special_tokens=True)
    code = "a\n    b\n\n  c\nd"
    with scripted("--step-ms", 2, model=chat_model(tokenizer=tokenizer)) as server:
        texts = server.play(MARKS[2] + code), "<|im_start|>assistant\n"  # the script begins after the second
        assert infill(server, *texts, n_predict=40)["content"] == code
        assert infill(server, *texts, n_predict=40, n_indent=4)["content"] == "a\n    b\n\n"
        assert infill(server, *texts, n_predict=40, t_max_predict_ms=1)["content"] in ("a\n", "a\n    b\n")


def test_a_model_without_the_tokens_says_so(server):
    for route, fields in {
        "/infill": {"input_prefix": "a", "input_suffix": "b"},
        "/v1/completions": {"prompt": "a", "suffix": "b"},
    }.items():
        response = server.http.post(route, json=fields)
        assert response.status_code == 400
        assert "middle" in response.text
