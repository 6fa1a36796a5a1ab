import importlib
import os
import shutil
import sys
from pathlib import Path

import pytest
from harness import CONTEXT, Server
from markers import MARKERS
from person import ROOMY, Person

TEMPLATES = Path(__file__).parent.parent / "templates"
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
SMALL_HYBRID = {
    "num_hidden_layers": 2,
    "layer_types": ["linear_attention", "full_attention"],
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 1,
    "hidden_size": 64,
    "intermediate_size": 64,
    "max_position_embeddings": 131072,
}


@pytest.fixture(scope="session", autouse=True)
def no_proxy():
    os.environ["no_proxy"] = "127.0.0.1,localhost," + os.environ.get("no_proxy", "")


@pytest.fixture(scope="session")
def chat_model(tiny_model, tmp_path_factory):
    """chat_model(template, tokenizer) is the folder of a random hybrid model that knows the template's markers."""

    def make(template="qwen36", tokenizer=None, sees=False, markers=None):
        from tiny_models import make_tokenizer
        from tiny_vision import QWEN_TOKENS, save_with_tower

        tokenizer = tokenizer or make_tokenizer()
        markers = markers or MARKERS.get(template)
        tokenizer.add_tokens(markers or TAGS, special_tokens=bool(markers))
        tokenizer.add_tokens(QWEN_TOKENS if sees else [], special_tokens=True)
        tokenizer.chat_template = template if "{%" in template else (TEMPLATES / f"{template}.jinja").read_text()
        model = tiny_model("qwen35", vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **SMALL_HYBRID)
        if sees:
            return save_with_tower(model.module.config, tokenizer, tmp_path_factory.mktemp("model") / "tiny")
        folder = shutil.copytree(model.folder, tmp_path_factory.mktemp("model") / "tiny")
        tokenizer.save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def model(chat_model):
    return chat_model()


@pytest.fixture(scope="session")
def seeing_model(chat_model):
    return chat_model(sees=True)


@pytest.fixture(scope="session")
def ollama(environment):
    """Ollama's own client library."""
    sys.path.append(str(environment(Path(__file__).with_name("ollama.yml")) / "lib/python3.12/site-packages"))
    try:
        return importlib.import_module("ollama")
    finally:
        sys.path.pop()


@pytest.fixture(scope="session")
def worded_model(chat_model, real_model):
    """With a real tokenizer, so that prompts have their real lengths."""
    import transformers

    return chat_model(tokenizer=transformers.AutoTokenizer.from_pretrained(real_model))


@pytest.fixture(scope="session")
def scripted(build, model, tmp_path_factory):
    """`with scripted(*options) as server` runs the server whose model plays scripts."""

    def start(*options, model=model, wrapper=()):
        folder = tmp_path_factory.mktemp("server")
        command = [*wrapper, build / "bin/scripted_server", "serve", model, "--scripts", folder, "--port", 0]
        return Server([*command, "--threads", 1, "--ctx", CONTEXT, *options], folder)

    return start


@pytest.fixture(scope="session")
def server(scripted):
    with scripted() as running:
        yield running


@pytest.fixture(scope="session")
def roomy(scripted):
    with scripted("--ctx", ROOMY) as running:
        yield running


@pytest.fixture
def person(hone, tmp_path, roomy):
    return Person(hone, tmp_path / "my hôme", roomy.port)


@pytest.fixture
def serve(hone, model, tmp_path):
    """`with serve(*options) as server` runs the real program."""
    return lambda *options: Server([hone, "serve", model, "--port", 0, "--tuning", "off", *options], tmp_path)


@pytest.fixture
def serve_model(hone, tmp_path):
    """The same for any model."""

    def start(model, *options, variables=None):
        return Server([hone, "serve", model, "--port", 0, "--tuning", "off", *options], tmp_path, variables)

    return start


@pytest.fixture
def serve_on(serve_model, build, request):
    """`with serve_on(device, model, *options) as server` runs it on the emulated CUDA card, or on lavapipe."""

    def start(device, model, *options):
        emulator = {"LD_LIBRARY_PATH": str(build / "emulator")}
        variables = emulator if device == "cuda" else request.getfixturevalue("lavapipe_variables")
        return serve_model(model, "--device", f"{device}:0", *options, variables=variables)

    return start
