"""The built-in trainer's models in PyTorch, which load its saved weights.

As a program, it continues a prompt with the best model of examples/gpt.yaml:

    lineal best gpt --output best
    python examples/pytorch_models.py best "The meaning of life is"
"""

import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention


def mlp(sizes: Sequence[int]) -> nn.Module:
    """`sizes` runs from the inputs to the outputs."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    layers = nn.Sequential()
    layers.add_module("conv", nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False))
    layers.add_module("norm", nn.BatchNorm2d(outputs))
    return layers


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = conv_norm(inputs, outputs, 3, stride)
        self.second = conv_norm(outputs, outputs, 3)
        self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.second(self.first(x).relu_()) + self.shortcut(x))


class ConvNet(nn.Module):
    """Takes images of [batch, channels, height, width]."""

    def __init__(self, inputs: int, channels: Sequence[int], depth: int, outputs: int) -> None:
        super().__init__()
        self.stem = conv_norm(inputs, channels[0], 3)
        self.blocks = nn.Sequential()
        for stage, width in enumerate(channels):
            for i in range(depth):
                halves = stage > 0 and i == 0
                self.blocks.append(ResidualBlock(channels[stage - halves], width, 1 + halves))
        self.head = nn.Linear(channels[-1], outputs)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(self.stem(images).relu_()).mean((2, 3)))
        return logits


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 4 * width)
        self.contract = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(self.attention_norm(x)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(queries, keys, values, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return torch.add(x, self.contract(gelu(self.expand(self.mlp_norm(x)))))


class Gpt(nn.Module):
    def __init__(self, vocabulary: int, context: int, width: int, depth: int, heads: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(TransformerBlock(width, heads) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, vocabulary)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]
        logits: Tensor = self.head(self.norm(self.blocks(x)))
        return logits


@torch.inference_mode()
def continue_text(folder: Path, prompt: str) -> str:
    model = Gpt(vocabulary=256, context=64, width=128, depth=4, heads=4)
    model.load_state_dict(load_file(folder / "model.safetensors"))
    text = list(prompt.encode())
    for _ in range(200):
        logits = model(torch.tensor([text[-64:]]))[0, -1]
        text.append(int(logits.softmax(0).multinomial(1)))
    return bytes(text).decode(errors="replace")


if __name__ == "__main__":
    print(continue_text(Path(sys.argv[1]), sys.argv[2]))
