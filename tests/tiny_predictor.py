"""A multi-token-prediction layer for a tiny Qwen3.5, which Transformers lacks, made of Transformers' layers."""

import copy
import shutil

import torch
from safetensors.torch import load_file, save_file
from tiny_gguf import convert, write_gguf
from tiny_models import TinyModel, randomise

GGUF_NAMES = {
    "fc": "eh_proj",
    "pre_fc_norm_embedding": "enorm",
    "pre_fc_norm_hidden": "hnorm",
    "norm": "shared_head_norm",
}


class TinyPredictor(torch.nn.Module):
    """Its parameters have the names that Qwen's checkpoints give them after "mtp."."""

    def __init__(self, model):
        super().__init__()
        self.model, trunk = model, model.module.model
        self.fc = torch.nn.Linear(2 * trunk.config.hidden_size, trunk.config.hidden_size, bias=False)
        self.pre_fc_norm_embedding, self.pre_fc_norm_hidden, self.norm = (copy.deepcopy(trunk.norm) for _ in range(3))
        self.layers = torch.nn.ModuleList([copy.deepcopy(trunk.layers[-1])])
        randomise(self)

    @torch.no_grad()
    def forward(self, hidden, tokens):
        """Hidden rows for the tokens after `tokens`, from those that gave `tokens`."""
        trunk, count = self.model.module.model, len(tokens)
        embedded = self.pre_fc_norm_embedding(trunk.embed_tokens(torch.tensor(tokens)))
        stream = self.fc(torch.cat([embedded, self.pre_fc_norm_hidden(hidden)], dim=-1))[None]
        axes = () if self.model.family == "qwen3next" else (3,)
        angles = trunk.rotary_emb(stream, torch.arange(count).expand(*axes, 1, count))
        causal = torch.full((1, 1, count, count), -torch.inf).triu(1)
        return self.norm(self.layers[0](stream, position_embeddings=angles, attention_mask=causal))[0]

    def folder(self, directory):
        folder = shutil.copytree(self.model.folder, directory / "model")
        own = {f"mtp.{name}": tensor.contiguous() for name, tensor in self.state_dict().items()}
        save_file(load_file(self.model.folder / "model.safetensors") | own, folder / "model.safetensors")
        return folder

    def gguf_layer(self):
        """The tensors of its layer, by GGUF's names less the layer's prefix."""
        twin = copy.deepcopy(self.model.module)
        twin.model.layers[-1] = self.layers[0]
        last = f"blk.{len(twin.model.layers) - 1}."
        converted = convert(self.model.family, twin)[1]
        return {name.removeprefix(last): tensor for name, tensor in converted.items() if name.startswith(last)}

    def gguf(self, directory):
        keys, tensors = self.model.gguf_contents()
        count = keys["block_count"]
        extra = f"blk.{count}."
        tensors |= {extra + name: tensor for name, tensor in self.gguf_layer().items()}
        for name, short in GGUF_NAMES.items():
            tensors[f"{extra}nextn.{short}.weight"] = getattr(self, name).weight.detach().numpy() + ("norm" in name)
        keys |= {"block_count": count + 1, "nextn_predict_layers": 1}
        return write_gguf(directory / "model.gguf", self.model.family, keys, tensors)


@torch.no_grad()
def counting_predictor(source, directory):
    """Its model counts upwards, so there is nothing to copy. It counts too, from the "token" or the "hidden row"."""
    model = TinyModel("qwen35", {"tie_word_embeddings": False}, directory)
    predictor, size = TinyPredictor(model), model.module.config.hidden_size
    for weight in [*model.module.parameters(), *predictor.parameters()]:
        weight.zero_()
    one, onwards = torch.eye(size), torch.eye(size).roll(1, 0)
    model.module.model.embed_tokens.weight.copy_(one[torch.arange(263) % size])
    model.module.lm_head.weight[:size] = onwards
    predictor.fc.weight.copy_(torch.cat([one, 0 * one] if source == "token" else [0 * one, onwards], dim=1))
    return predictor
