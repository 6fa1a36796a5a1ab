"""What a model's files say of its replies: a Modelfile, a template, suppressed tokens."""

import json
import shutil

import ollama_store
import pytest
from harness import CHAT, MESSAGES, RESPONSES, Server, assistant, message_of, system, user
from homes import Home
from tiny_gguf import write_gguf

FRENCH = "Answer in French."
EXAMPLE = [user("Yes?"), assistant("Oui.")]
PARAMETERS = {"temperature": 0, "num_predict": 12, "repeat_penalty": 1.3}
IGNORED = {"num_ctx": 2048, "num_gpu": 99, "mirostat": 0, "typical_p": 1}
QUIET = ["--tuning", "off", "--threads", 1]


@pytest.fixture(scope="module")
def owner(hone, tiny_model, tmp_path_factory):
    """A user with several Modelfiles over one GGUF file."""
    home = Home(hone, tmp_path_factory.mktemp("owner"))

    def create(name, **layers):
        return ollama_store.create(home.folder / ".ollama/models", name, tiny_model("llama").gguf, **layers)

    home.create = create
    create("base")
    create("french", system=FRENCH, messages=EXAMPLE, params=PARAMETERS | IGNORED)
    return home


@pytest.fixture(scope="module")
def host(owner):
    with Server([owner.hone, "serve", "--ollama", "--port", 0, *QUIET], owner.folder, owner.variables) as server:
        yield server


def post(server, route, **request):
    response = server.http.post(route, json=request | {"stream": False})
    assert response.status_code == 200, response.text
    return response.json()


def chat(server, model, messages, **options):
    reply = post(server, "/api/chat", model=model, messages=messages, options=options)
    return reply["message"]["content"], reply["prompt_eval_count"], reply["eval_count"]


@pytest.fixture(scope="module")
def spelled_out(host):
    """The base model's reply to a request that says all that the Modelfile does."""
    return chat(host, "base", [system(FRENCH), *EXAMPLE, user("Hi")], **PARAMETERS)


def test_a_modelfile_holds_on_every_route(host, owner, spelled_out):
    text, prompt_tokens, _ = spelled_out
    ask = {"model": "french", "messages": [user("Hi")]}
    assert text and chat(host, "french", [user("Hi")]) == spelled_out
    assert post(host, "/api/generate", model="french", prompt="Hi")["response"] == text
    assert message_of(post(host, CHAT, **ask))["content"] == text
    assert post(host, RESPONSES, model="french", input="Hi")["output"][0]["content"][0]["text"] == text
    assert post(host, MESSAGES, **ask, max_tokens=12)["content"][0]["text"] == text
    assert post(host, f"{MESSAGES}/count_tokens", **ask)["input_tokens"] == prompt_tokens
    assert owner.report("run", "french", "-p", "Hi", *QUIET)["text"] == text


def test_a_request_overrules_the_modelfile(host, spelled_out):
    options = {"num_predict": 20, "temperature": 2, "seed": 1}
    expected = chat(host, "base", [system("Be brief."), *EXAMPLE, user("Hi")], **PARAMETERS | options)
    assert chat(host, "french", [system("Be brief."), user("Hi")], **options) == expected != spelled_out
    assert post(host, "/api/generate", model="french", prompt="Hi", raw=True)["prompt_eval_count"] == 2


def test_a_modelfiles_stop_strings_and_seed(host, owner):
    options = {"temperature": 2, "seed": 7, "num_predict": 40}
    text = chat(host, "base", [user("Hi")], **options)[0]
    stop = next(letter for letter in text[3:] if letter.isascii() and letter not in text[:3])
    owner.create("curt", params=options | {"stop": ["never", stop]})
    assert chat(host, "curt", [user("Hi")])[0] == text[: text.index(stop)]
    assert chat(host, "curt", [user("Hi")], stop=["never"])[0] == text


@pytest.mark.parametrize(
    ("layers", "named"),
    [
        ({"params": {"typical_p": 7}}, "PARAMETER typical_p"),
        ({"params": {"temperature": "hot"}}, "PARAMETER temperature"),
        ({"messages": [user("See?") | {"images": ["AAAA"]}]}, "MESSAGE with images"),
    ],
)
def test_what_hone_cannot_follow_is_refused_by_name(host, owner, layers, named):
    name = f"odd{len(named)}"
    owner.create(name, **layers)
    response = host.http.post(CHAT, json={"model": name, "messages": [user("Hi")], "max_tokens": 1})
    assert response.is_error and named in response.text
    result = owner.run("run", name, "-p", "Hi", "--max-tokens", 1, *QUIET)
    assert result.returncode == 1 and named in result.stderr


def test_a_stop_string_may_be_a_control_token(host):
    token = post(host, "/tokenize", model="base", content="<|im_start|>")["tokens"][0]
    request = {"model": "base", "messages": [user("Hi")], "max_tokens": 9, "logit_bias": {token: 100}}
    reply = post(host, CHAT, **request, stop=["<|im_start|>"])
    assert (reply["choices"][0]["finish_reason"], reply["usage"]["completion_tokens"]) == ("stop", 1)


def test_the_repetition_penalty_covers_the_last_64_tokens(host, owner):
    everything = "".join(map(chr, [*range(33, 127), *range(160, 0x800, 31)]))

    def reply(name, **parameters):
        owner.create(name, params=parameters)
        return chat(host, name, [user(everything + "." * 64)], temperature=0, num_predict=20, repeat_penalty=9)

    assert reply("usual") == reply("latest", repeat_last_n=64) != reply("all", repeat_last_n=-1)


@pytest.mark.parametrize("source", ["gguf", "folder"])
def test_suppressed_tokens_are_never_drawn(home, tiny_model, tmp_path, source):
    from tiny_models import CONTROL_TOKENS, PLAIN_TOKENS

    model = tiny_model("llama")
    suppressed = [token for token, spelling in enumerate(PLAIN_TOKENS + CONTROL_TOKENS) if spelling != "q"]
    if source == "gguf":
        keys, tensors = model.gguf_contents()
        path = write_gguf(tmp_path / "m.gguf", "llama", keys | {"tokenizer.ggml.suppress_tokens": suppressed}, tensors)
    else:
        path = shutil.copytree(model.folder, tmp_path / "m")
        (path / "generation_config.json").write_text(json.dumps({"suppress_tokens": suppressed}))
    assert home.report("run", path, "-p", "Hi", "--max-tokens", 5, *QUIET)["text"] == "qqqqq"


def test_a_model_with_no_template_says_how_to_give_one(home, tiny_model, tmp_path):
    keys, tensors = tiny_model("llama").gguf_contents()
    del keys["tokenizer.chat_template"]
    keys["tokenizer.ggml.tokens"] = [token.replace("im_", "unused_") for token in keys["tokenizer.ggml.tokens"]]
    ask = ["run", write_gguf(tmp_path / "m.gguf", "llama", keys, tensors), "-p", "Hi", "--max-tokens", 1, *QUIET]
    refused = home.run(*ask)
    assert refused.returncode == 1 and "--chat-template-file" in refused.stderr and "completions" in refused.stderr
    assert home.report(*ask, "--raw")["prompt_tokens"] == 2

    template = tmp_path / "mine.jinja"
    template.write_text("Q: {{ messages[0].content }}", encoding="utf-8-sig")
    assert home.report(*ask, "--chat-template-file", template)["prompt_tokens"] == len("Q: Hi")
    template.write_text("Q: {{ messages[0].content }}", encoding="utf-16")
    assert "UTF-8" in home.run(*ask, "--raw", "--chat-template-file", template).stderr
