"""Which template a model gets: its own, its family's, or its Modelfile's."""

import json

import dialects
import numpy as np
import ollama_store
import pytest
import tokenizers
from markers import MARKERS
from test_templates import HISTORIES, ODD_HISTORIES, OPTIONS, TOOLS, jinja
from test_tokenizer import folder_of
from tiny_gguf import write_gguf

BYTES = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
CHATML = ["<|im_start|>", "<|im_end|>"]
QWEN = [*CHATML, "<tool_call>", "</tool_call>"]
LLAMA3 = ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
SYSTEM, USER, ANSWER = ({"role": role, "content": role[0].upper()} for role in ["system", "user", "assistant"])
PLAIN = "{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"

# By the name of the published template: the architecture, its control tokens, and Ollama's RENDERER.
FAMILIES = {
    "google-gemma-2-2b-it": ("gemma3", MARKERS["gemma3"], ""),  # Gemma 3's is this with system text
    "google-gemma-4-31B-it": ("gemma4", MARKERS["gemma4"], "gemma4"),
    "openai-gpt-oss-120b": ("gpt-oss", MARKERS["harmony"], ""),
    "meta-llama-Llama-3.1-8B-Instruct": ("llama", LLAMA3, ""),
    "Qwen-Qwen2.5-7B-Instruct": ("qwen2", QWEN, ""),
    "Qwen-Qwen3-0.6B": ("qwen3", QWEN, ""),
    "Qwen3-Coder": ("qwen3moe", QWEN, "qwen3-coder"),
    "Qwen3.5-4B": ("qwen35moe", QWEN, "qwen3.5"),
    "GLM-4.7-Flash": ("deepseek2", [*dialects.GLM, "[gMASK]", "<sop>"], "glm-4.7"),
    "deepseek-ai-DeepSeek-V3.1": ("deepseek2", dialects.DEEPSEEK, "deepseek3.1"),
    "poolside-Laguna-XS-2.1": ("laguna", dialects.LAGUNA, "laguna"),
    "muse-glimmer": ("muse-glimmer", dialects.DIALECTS["muse-glimmer"].tokens, "glimmer"),
    "LFM2.5-8B-A1B": ("lfm2moe", dialects.LFM, "lfm2"),
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": ("nemotron_h_moe", QWEN, "nemotron-3-nano"),
    "unsloth-mistral-Devstral-Small-2507": ("mistral3", [*dialects.MISTRAL, "[SYSTEM_PROMPT]"], ""),
}


@pytest.fixture
def gguf(tmp_path):
    """gguf(architecture, control tokens) is a file with a tokenizer of bytes, whose start token is <s>."""

    def write(architecture="llama", control=CHATML, tensor="unused", template="", **keys):
        tokens = [*BYTES, "<s>", *control]
        types = [1] * len(BYTES) + [3] * (len(control) + 1)
        keys |= {"model": "gpt2", "pre": "gpt-2", "tokens": tokens, "token_type": types, "bos_token_id": len(BYTES)}
        keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()} | {"tokenizer.chat_template": template}
        return write_gguf(tmp_path / "m.gguf", architecture, keys, {tensor: np.zeros(32, np.float32)})

    return write


@pytest.fixture
def folder(tmp_path):
    """folder(name=JSON, ...) is a model with those files, whose tokenizer adds no start token of itself."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({token: at for at, token in enumerate(BYTES)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["<s>"])
    return lambda **files: folder_of(tmp_path, tokenizer, **files)


@pytest.fixture
def prompt(probe):
    """prompt(model, messages) is the prompt's text, or the error."""

    def render(model, messages=(USER,)):
        (answer,) = probe(model, [{"messages": messages}])
        return answer.get("text") or answer["error"]

    return render


@pytest.mark.parametrize(
    ("architecture", "control", "ending"),
    [
        ("gemma3", MARKERS["gemma3"], "<s><start_of_turn>user\nS\n\nU<end_of_turn>\n<start_of_turn>model\n"),
        ("gemma4", MARKERS["gemma4"], "<|turn>user\nU<turn|>\n<|turn>model\n<|channel>thought\n<channel|>"),
        ("gpt-oss", MARKERS["harmony"], "\n\nS\n\n<|end|><|start|>user<|message|>U<|end|><|start|>assistant"),
        ("llama", LLAMA3, "U<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"),
        ("llama", [], "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n"),
        ("qwen35", QWEN, "U<|im_end|>\n<|im_start|>assistant\n<think>\n"),
    ],
)
def test_a_model_with_no_template_gets_its_familys(prompt, gguf, architecture, control, ending):
    assert prompt(gguf(architecture, list({*CHATML, *control})), [SYSTEM, USER]).endswith(ending)


def test_the_small_gemma4_gets_no_empty_thought(prompt, gguf):
    assert prompt(gguf("gemma4", MARKERS["gemma4"], "per_layer_token_embd.weight")).endswith("<|turn>model\n")


def test_a_model_with_no_chat_tokens_gets_none(prompt, gguf):
    assert "no chat template" in prompt(gguf("llama", []))


@pytest.mark.full
@pytest.mark.parametrize("name", FAMILIES)
def test_the_families_templates_give_the_published_prompts(probe, gguf, published_templates, tmp_path, name):
    architecture, control, renderer = FAMILIES[name]
    model = ollama_store.create(tmp_path / "store", "m", gguf(architecture, control), renderer)
    published = (published_templates / f"{name}.jinja").read_text()
    histories = HISTORIES + [(turns, tools) for turns in ODD_HISTORIES for tools in [None, TOOLS]]
    if architecture == "gemma3":
        histories = [(turns, None) for turns, _ in histories if all(turn["role"] != "system" for turn in turns)]
    if name == "Qwen3-Coder":  # its own leaves out the header of a result that opens a history
        histories = [(turns, tools) for turns, tools in histories if tools or turns[0]["role"] != "tool"]
    if architecture == "muse-glimmer":  # its own names a result after a later call
        histories = [(turns, tools) for turns, tools in histories if turns[0]["role"] != "tool"]
    if architecture == "mistral3":  # whose own has a long system text for a chat with none
        histories = [(turns, tools) for turns, tools in histories if turns[0]["role"] == "system" and turns[1:]]
    cases = [{"messages": turns, "tools": tools, "arguments": more} for turns, tools in histories for more in OPTIONS]
    ours = probe(model, cases)
    # Hone adapts histories to both alike, and renders as Jinja2 does those that need no adapting.
    theirs = probe(model, [case | {"template": published} for case in cases])
    assert [answer["text"] for answer in ours] == [answer["text"] for answer in theirs]
    assert ours == theirs
    plain = {"gemma3": 1, "mistral3": 2}.get(architecture, 6)
    for case, answer in zip(cases[: plain * len(OPTIONS)], ours, strict=False):
        if case["tools"] and "DeepSeek" in name:  # which lists none, so Hone does
            continue
        variables = (
            {"preserve_thinking": True} | case | case["arguments"] | {"add_generation_prompt": True, "bos_token": "<s>"}
        )
        if architecture not in ("gpt-oss", "muse-glimmer") or case["arguments"].get(
            "enable_thinking", True
        ):  # Hone then asks for low effort
            assert answer["text"] == jinja(published, variables)


def test_a_folders_templates_count_in_transformers_order(prompt, folder):
    model = folder(tokenizer_config={"chat_template": "config"})
    assert prompt(model) == "config"
    (model / "chat_template.json").write_text("\ufeff" + json.dumps({"chat_template": "json"}))
    assert prompt(model) == "json"
    (model / "chat_template.jinja").write_text("jinja")
    assert prompt(model) == "jinja"


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        *((PLAIN.encode(encoding), "save it as UTF-8") for encoding in ["utf-16", "utf-16-be"]),
        (f"Répondez.{PLAIN}".encode("latin-1"), "save it as UTF-8"),
        (b"<!DOCTYPE html><html>", "is a web page"),
    ],
    ids=["utf-16", "utf-16-be", "latin-1", "html"],
)
def test_a_file_that_is_no_template_is_not_the_prompt(prompt, folder, contents, cause):
    model = folder()
    (model / "chat_template.jinja").write_bytes(contents)
    assert "chat_template.jinja" in prompt(model) and cause in prompt(model)


@pytest.mark.parametrize("start", ["", "{{ bos_token }}"])
def test_a_prompt_has_one_start_token_if_the_model_wants_it(prompt, gguf, folder, start):
    template = start + "{{ messages[0].content }}"
    config = {"chat_template": template, "bos_token": "<s>", "add_bos_token": True}
    assert prompt(gguf(template=template, add_bos_token=True)) == prompt(folder(tokenizer_config=config)) == "<s>U"
    assert prompt(gguf(template=template, add_bos_token=False)) == ("<s>U" if start else "U")


def test_ollamas_list_of_end_tokens_counts(probe, gguf):
    assert probe(gguf(control=[], eos_token_ids=[5, 7]), [{}])[0]["stops"] == [5, 7]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (
            "{{ if .System }}[{{ .System }}] {{ end -}}\n Q: {{ .Prompt }} A: {{ .Response }}.{{/* done */}}\n",
            "[S] Q: U A: A.\nQ: U\n\nU A: ",
        ),
        (
            '{{ .System }}<|im_start|>Say "{% it %}": {{ .Prompt }}',
            'S<|im_start|>Say "{% it %}": UA<|im_start|>Say "{% it %}": U\n\nU',
        ),
        (
            '{{- range $i, $_ := .Messages }}{{ $last := eq (len (slice $.Messages $i)) 1 }}{{ if eq .Role "user" }}'
            '<{{ .Content }}>{{ else if and (ne .Role "system") (not $last) }}{{ .Content }};{{ end }}'
            "{{ if $last }}{{ $.System }}?{{ end }}{{ end }}",
            "<U>A;<U\n\nU>S?",
        ),
        (
            '{{ $all := "" }}{{ range .Messages }}{{ if eq .Role "assistant" }}{{ continue }}{{ end }}'
            '{{ $all = printf "%s(%s)" $all .Content }}{{ end }}{{ $all }}',
            "(S)(U)(U\n\nU)",
        ),
    ],
    ids=["exchanges", "no response", "messages", "variables"],
)
def test_a_modelfiles_own_template_is_followed(prompt, gguf, tmp_path, template, expected):
    """The expected texts are those of Ollama's template package."""
    model = ollama_store.create(tmp_path / "store", "m", gguf(template=PLAIN), template=template)
    assert prompt(model, [SYSTEM, USER, ANSWER, USER, USER]) == expected


@pytest.mark.parametrize(
    ("template", "renderer"),
    [
        ("{{ .Prompt }}", ""),
        ("Q: {{ .Prompt }}", "cogito"),
        ("{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant", ""),
        ("<|im_start|>system\n{{ range .Tools }}You may call {{ json . }}{{ end }}", ""),
        ("<|im_start|>{{ .Prompt }}{{ if $.IsThinkSet }}<think>{{ end }}", ""),
    ],
)
def test_a_modelfiles_usual_template_gives_way_to_the_files(prompt, gguf, tmp_path, template, renderer):
    model = ollama_store.create(tmp_path / "store", "m", gguf(template=PLAIN), renderer, template=template)
    assert prompt(model) == "<|im_start|>user: U<|im_end|>"


@pytest.mark.parametrize(
    ("modelfile", "named"),
    [
        ({"template": 'Q: {{ printf "%q" .Prompt }}'}, ["TEMPLATE", "printf"]),
        ({"template": "[TOOLS]{{ .Tools }}{{ .Prompt }}"}, ["TEMPLATE", ".Tools"]),
        ({"template": "{{ " + "(" * 100_000 + " }}"}, ["TEMPLATE"]),
        ({"renderer": "cogito"}, ["RENDERER", "cogito"]),
    ],
)
def test_a_format_that_hone_cannot_follow_is_named(prompt, gguf, tmp_path, modelfile, named):
    error = prompt(ollama_store.create(tmp_path / "store", "m", gguf(), **modelfile))
    assert all(word in error for word in named), error
