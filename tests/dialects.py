"""Published templates, each with its control tokens and a reply as its model writes one."""

import json
from dataclasses import dataclass

CALLS = [("edit", {"path": "a b.py", "lines": [1, 2], "all": True}), ("look", {"text": "x < 1, (y)"})]
IDS = ["a1b2c3d4e", "f5g6h7i8j"]
THOUGHT, REMARK = "Hm.", "Editing."


@dataclass
class Dialect:
    tokens: list  # the first ends a turn
    calling: str  # a reply that makes CALLS, as it follows the template's prompt
    answer: str = "Done."
    renders: bool = True  # whether the template itself lists tools, and writes calls and remarks
    rewrites: bool = False  # whether it gives a reply back otherwise than the model wrote it

    @property
    def said(self):
        return tuple(part if part in self.calling else "" for part in [THOUGHT, REMARK])


def raw(value):
    return value if isinstance(value, str) else json.dumps(value)


def each(call, between="", member=lambda key, value: ""):
    """CALLS in the form `call`, with each argument in the form `member`."""
    return between.join(
        call.format(name=name, id=id, json=json.dumps(values), members="".join(member(*kv) for kv in values.items()))
        for id, (name, values) in zip(IDS, CALLS, strict=True)
    )


def tags(*names, form="<{}>"):
    return [form.format(slash + name) for name in names for slash in ["", "/"]]


def bars(*names, form="<|{}|>"):
    return [form.format(name) for name in names]


def glm(gap):
    def member(key, value):
        return f"<arg_key>{key}</arg_key>{gap}<arg_value>{raw(value)}</arg_value>{gap}"

    return each("<tool_call>{name}" + gap + "{members}</tool_call>", gap, member)


def invocations(prefix, between="\n", around="{}", typed=False):
    def member(key, value):
        kind = f' string="{json.dumps(isinstance(value, str))}"' if typed else ""
        return f'<{prefix}parameter name="{key}"{kind}>{raw(value)}</{prefix}parameter>\n'

    return each(
        around.replace("{}", f'<{prefix}invoke name="{{name}}">\n{{members}}</{prefix}invoke>'), between, member
    )


def python(quote):
    def call(name, values):
        return f"{name}({', '.join(f'{key}={quote(value)}' for key, value in values.items())})"

    return f"<|tool_call_start|>[{', '.join(call(*one) for one in CALLS)}]<|tool_call_end|>"


def qwen_xml(key, value):
    return f"<parameter={key}>\n{value}\n</parameter>\n"


THINK = tags("think")
CHATML = ["<|im_end|>", "<|im_start|>"]
GLM = bars("user", "assistant", "system", "observation") + tags("tool_call", "arg_key", "arg_value") + THINK
MISTRAL = ["</s>", "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", *tags("INST", "TOOL_RESULTS", "THINK", form="[{}]")]
CALL_TOKENS = ["tool▁calls▁begin", "tool▁calls▁end", "tool▁call▁begin", "tool▁call▁end", "tool▁sep"]
DEEPSEEK = [*bars("end▁of▁sentence", "User", "Assistant", *CALL_TOKENS, form="<｜{}｜>"), "｜DSML｜", *THINK]
LFM = CHATML + bars("tool_call_start", "tool_call_end") + THINK
LAGUNA = ["</assistant>", "<assistant>", *tags("tool_call"), *THINK]
GRANITE = bars("end_of_text", "start_of_role", "end_of_role")
OBJECT = '{{"name": "{name}", "arguments": {json}}}'
JSON_CALLS = each(f"<tool_call>\n{OBJECT}\n</tool_call>", "\n")
MUSE_CALL = " to={name}<|message|><atem:function_calls>\n{}\n</atem:function_calls>"
MUSE_NEXT = "<|eom|><|start|>assistant"

DIALECTS = {
    "GLM-4.6": Dialect(GLM, f"\n<think>Hm.</think>\nEditing.\n{glm(chr(10))}<|observation|>"),
    "GLM-4.7-Flash": Dialect(GLM, f"Hm.</think>Editing.{glm('')}<|observation|>", "Ok.</think>Done."),
    "poolside-Laguna-XS.2": Dialect(LAGUNA, f"\nHm.\n</think>\nEditing.\n{glm(chr(10))}\n", "\nOk.\n</think>\nDone.\n"),
    "poolside-Laguna-S-2.1": Dialect(LAGUNA, f"Hm.</think>Editing.{glm('')}", "Ok.</think>Done."),
    "MiniMax-M2": Dialect(
        ["[e~[", "]~b]", *tags("minimax:tool_call"), *THINK],
        f"Hm.\n</think>\n\nEditing.\n<minimax:tool_call>\n{invocations('')}\n</minimax:tool_call>",
        "Ok.\n</think>\n\nDone.",
    ),
    "mistralai-Mistral-Nemo-Instruct-2407": Dialect(
        MISTRAL,
        "[TOOL_CALLS][" + each('{{"name": "{name}", "arguments": {json}, "id": "{id}"}}', ", ") + "]",
        rewrites=True,  # a call's id follows its arguments, too late to be streamed
    ),
    "Mistral-Small-3.2-24B-Instruct-2506": Dialect(MISTRAL, each("[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]{json}")),
    "unsloth-mistral-Devstral-Small-2507": Dialect(MISTRAL, "Editing." + each("[TOOL_CALLS]{name}[ARGS]{json}")),
    "mistralai-Ministral-3-14B-Reasoning-2512": Dialect(
        MISTRAL, "[THINK]Hm.[/THINK]Editing." + each("[TOOL_CALLS]{name}[ARGS]{json}"), renders=False
    ),
    "deepseek-ai-DeepSeek-V3.1": Dialect(
        DEEPSEEK,
        "Editing.<｜tool▁calls▁begin｜>"
        + each("<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>{json}<｜tool▁call▁end｜>")
        + "<｜tool▁calls▁end｜>",
        renders=False,
    ),
    "deepseek-ai-DeepSeek-V3.2": Dialect(
        DEEPSEEK,
        "Hm.</think>Editing.\n\n"
        f"<｜DSML｜function_calls>\n{invocations('｜DSML｜', typed=True)}\n</｜DSML｜function_calls>",
        "Ok.</think>Done.",
    ),
    "muse-glimmer": Dialect(
        bars("eot", "eom", "start", "message"),
        f" to=self<|message|>Hm.{MUSE_NEXT}{invocations('atem:', MUSE_NEXT, MUSE_CALL)}",
        " to=user<|message|>Done.",
    ),
    "LFM2-8B-A1B": Dialect(LFM, "Editing." + python(lambda v: json.dumps(v) if v is not True else v), renders=False),
    "LFM2.5-8B-A1B": Dialect(LFM, "<think>Hm.</think>Editing." + python(repr)),
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": Dialect(
        CHATML + tags("tool_call") + THINK,
        "Hm.\n</think>\nEditing.\n"
        + each("<tool_call>\n<function={name}>\n{members}</function>\n</tool_call>\n", "", qwen_xml),
        "Ok.\n</think>\nDone.",
    ),
    "NVIDIA-Nemotron-Nano-v2": Dialect(
        ["<SPECIAL_12>", "<SPECIAL_11>", "<SPECIAL_10>"],
        f"Hm.\n</think>\nEditing.\n<TOOLCALL>[{each(OBJECT, ', ')}]</TOOLCALL>\n",
        "Ok.\n</think>\nDone.",
        rewrites=True,
    ),
    "ibm-granite-granite-3.3-2B-Instruct": Dialect(
        [*GRANITE, "<|tool_call|>"], f"<|tool_call|>[{each(OBJECT, ', ')}]", renders=False
    ),
    "ibm-granite-granite-4.0": Dialect(GRANITE + tags("tool_call"), f"Editing.\n{JSON_CALLS}"),
    "HuggingFaceTB-SmolLM3-3B": Dialect(CHATML + THINK, f"Editing.\n{JSON_CALLS}", renders=False),
}
