"""The networks that are trained from scratch."""

import torch
from torch import nn
from torch.nn import functional

from tests.benchmarks.quality.data import CONTEXT


def mlp():
    hidden = nn.Linear(196, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(64, 10))


def convnet():
    first = nn.Conv2d(1, 16, 3, stride=2, padding=1), nn.ReLU()
    second = nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * 3 * 3, 10))


class Transformer(nn.Module):
    """One causal block, which predicts each next character."""

    def __init__(self, symbols=65, width=32, heads=2):
        super().__init__()
        self.heads = heads
        self.symbols = nn.Parameter(0.1 * torch.randn(symbols, width))
        self.places = nn.Parameter(0.1 * torch.randn(CONTEXT, width))
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.split, self.join = nn.Linear(width, 3 * width), nn.Linear(width, width)
        wide = 2 * width
        self.mix = nn.Sequential(nn.Linear(width, wide), nn.ReLU(), nn.Linear(wide, width))
        self.head = nn.Linear(width, symbols)

    def forward(self, text):
        state = functional.embedding(text, self.symbols) + self.places
        parts = self.split(self.norm(state)).unflatten(2, (3, self.heads, -1))
        seen = functional.scaled_dot_product_attention(
            *parts.permute(2, 0, 3, 1, 4), is_causal=True
        )
        state = state + self.join(seen.transpose(1, 2).flatten(2))
        state = state + self.mix(self.norm(state))
        return self.head(self.norm(state))
