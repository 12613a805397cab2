"""Stable Diffusion 1.5's UNet and image decoder, with their layer sizes and random weights."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional

TEXT_WIDTH = 768
GROUPS = 32


def convolution(inputs: int, outputs: int, stride: int = 1) -> Any:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1)


def normalised(inputs: int, outputs: int) -> Any:
    return nn.Sequential(nn.GroupNorm(GROUPS, inputs), nn.SiLU(), convolution(inputs, outputs))


def upsample(width: int) -> Any:
    return nn.Sequential(nn.Upsample(scale_factor=2), convolution(width, width))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, time_width: int = 0) -> None:
        super().__init__()
        self.first, self.second = normalised(inputs, outputs), normalised(outputs, outputs)
        self.time = nn.Linear(time_width, outputs) if time_width else None
        self.shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Any, time: Any = None) -> Any:
        hidden = self.first(x)
        if self.time:
            hidden = hidden + self.time(functional.silu(time))[:, :, None, None]
        return self.shortcut(x) + self.second(hidden)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, context_width: int = 0) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.key_value = nn.Linear(context_width or width, 2 * width)

    def forward(self, tokens: Any, context: Any = None) -> Any:
        normal = self.norm(tokens)
        keys_values = self.key_value(normal if context is None else context).chunk(2, -1)
        parts = (self.query(normal), *keys_values)
        split = [part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts]
        mixed = functional.scaled_dot_product_attention(*split)
        return tokens + self.out(mixed.transpose(1, 2).flatten(2))


def as_tokens(image: Any) -> Any:
    return image.flatten(2).transpose(1, 2)


def as_image(tokens: Any, like: Any) -> Any:
    return torch.empty_like(like).copy_(tokens.transpose(1, 2).reshape(like.shape))


class Transformer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.GroupNorm(GROUPS, width), nn.Conv2d(width, width, 1))
        self.own, self.cross = Attention(width, 8), Attention(width, 8, TEXT_WIDTH)
        self.widen = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 8 * width))
        self.narrow, self.leave = nn.Linear(4 * width, width), nn.Conv2d(width, width, 1)

    def forward(self, x: Any, text: Any) -> Any:
        tokens = self.cross(self.own(as_tokens(self.enter(x))), text)
        value, gate = self.widen(tokens).chunk(2, -1)
        return x + self.leave(as_image(tokens + self.narrow(value * functional.gelu(gate)), x))


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, time_width: int, attends: bool) -> None:
        super().__init__()
        self.residual = Residual(inputs, outputs, time_width)
        self.transformer = Transformer(outputs) if attends else None

    def forward(self, x: Any, time: Any, text: Any) -> Any:
        x = self.residual(x, time)
        return self.transformer(x, text) if self.transformer else x


class UNet(nn.Module):
    """Takes latents of 4 channels, timestep features of `width`, and text of `TEXT_WIDTH`."""

    def __init__(self, width: int = 320) -> None:
        super().__init__()
        time, levels = 4 * width, [width, 2 * width, 4 * width, 4 * width]
        self.time = nn.Sequential(nn.Linear(width, time), nn.SiLU(), nn.Linear(time, time))
        self.down, self.up = nn.ModuleList([convolution(4, width)]), nn.ModuleList()
        skips = [width]
        for level, wide in enumerate(levels):
            for _ in range(2):
                self.down.append(Stage(skips[-1], wide, time, level < 3))
                skips.append(wide)
            if level < 3:
                self.down.append(convolution(wide, wide, stride=2))
                skips.append(wide)
        current = levels[-1]
        self.middle = nn.ModuleList(Stage(current, current, time, it) for it in (True, False))
        for level, wide in reversed(list(enumerate(levels))):
            for _ in range(3):
                self.up.append(Stage(current + skips.pop(), wide, time, level < 3))
                current = wide
            if level:
                self.up.append(upsample(wide))
        self.out = normalised(width, 4)

    def forward(self, x: Any, time: Any, text: Any) -> Any:
        time, skips = self.time(time), []
        for layer in self.down:
            x = layer(x, time, text) if isinstance(layer, Stage) else layer(x)
            skips.append(x)
        for layer in self.middle:
            x = layer(x, time, text)
        for layer in self.up:
            if isinstance(layer, Stage):
                x = layer(torch.cat([x, skips.pop()], 1), time, text)
            else:
                x = layer(x)
        return self.out(x)


class ImageAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = Attention(width, 1)

    def forward(self, x: Any) -> Any:
        return as_image(self.attention(as_tokens(x)), x)


def decoder(width: int = 128) -> Any:
    """Turns latents of 4 channels into images of eight times their height and width."""
    current = 4 * width
    layers = [nn.Conv2d(4, 4, 1), convolution(4, current)]
    layers += [Residual(current, current), ImageAttention(current), Residual(current, current)]
    for level, wide in enumerate((4 * width, 4 * width, 2 * width, width)):
        layers += [Residual(current, wide), Residual(wide, wide), Residual(wide, wide)]
        layers += [upsample(wide)] if level < 3 else []
        current = wide
    return nn.Sequential(*layers, normalised(width, 3))
