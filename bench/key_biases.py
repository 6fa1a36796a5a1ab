#!/usr/bin/env python3
"""Copies a Llama's safetensors folder, and gives its keys biases like Qwen2.5's, for `hone eval` to measure.

The bias goes to each head's two lowest RoPE frequencies. Those hardly vary with position, so it adds nearly the same
to all of a query's scores, and the model predicts much as before.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import safetensors.numpy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("copy", type=Path)
    parser.add_argument("bias", type=float)
    parser.add_argument("--every", type=int, default=1, help="give it to every Nth layer, from the first")
    arguments = parser.parse_args()

    arguments.copy.mkdir()
    for file in arguments.source.iterdir():
        # Without a model.safetensors, Hone reads every safetensors file.
        (arguments.copy / file.name.replace("model.safetensors", "weights.safetensors")).symlink_to(file.resolve())
    config = json.loads((arguments.source / "config.json").read_text())
    pairs = config["hidden_size"] // config["num_attention_heads"] // 2
    bias = np.zeros((config["num_key_value_heads"], 2, pairs), np.float32)
    bias[..., -2:] = arguments.bias
    layers = range(0, config["num_hidden_layers"], arguments.every)
    biases = {f"model.layers.{layer}.self_attn.k_proj.bias": bias.ravel() for layer in layers}
    safetensors.numpy.save_file(biases, arguments.copy / "biases.safetensors")


if __name__ == "__main__":
    main()
