"""The layers of a vision transformer, rearranged for speed. OWL-ViT's and SigLIP's are alike."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.features.extraction.int8 import Int8Linear, level_channels
from cvae_grounding.features.extraction.runtime import Runtime

_QUICK_GELU = 1.702  # CLIP's activation is x · sigmoid(1.702 x), which is silu(1.702 x) / 1.702
_NOISE_OCTAVES, _NOISE_FADING = 8, 0.75


class Layer(nn.Module):
    """Attention and an MLP, each after a layer norm. It takes over a Hugging Face layer's parts."""

    def __init__(self, layer: Any, config: Any) -> None:
        super().__init__()
        attention, mlp = layer.self_attn, layer.mlp
        parts = attention.q_proj, attention.k_proj, attention.v_proj
        self.heads: int = config.num_attention_heads
        self.attention_norm, self.mlp_norm = layer.layer_norm1, layer.layer_norm2
        self.qkv: Any = nn.Linear(1, 1, device="meta")
        self.qkv.weight = nn.Parameter(torch.cat([part.weight for part in parts]))
        self.qkv.bias = nn.Parameter(torch.cat([part.bias for part in parts]))
        self.merge, self.expand, self.contract = attention.out_proj, mlp.fc1, mlp.fc2
        self.activation = mlp.activation_fn
        if config.hidden_act == "quick_gelu":  # one pass over memory in place of three
            self.expand.weight *= _QUICK_GELU
            self.expand.bias *= _QUICK_GELU
            self.contract.weight /= _QUICK_GELU
            self.activation = nn.SiLU(inplace=True)

    def forward(self, hidden: Tensor) -> Tensor:
        """(B, P, D) to the same."""
        return self._mlp(self._attend(hidden))

    def to_int8(self, typical: Tensor) -> Tensor:
        """Multiply in 8 bits from now on. Returns the output for `typical`, a typical input."""
        level_channels(self.attention_norm, self.qkv, typical)
        attended = self._attend(typical)
        level_channels(self.mlp_norm, self.expand, attended)
        for name, linear in list(self.named_children()):
            if isinstance(linear, nn.Linear):
                setattr(self, name, Int8Linear(linear.weight, linear.bias))
        return self._mlp(attended)

    def _attend(self, hidden: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(hidden)).unflatten(-1, (3, self.heads, -1))
        attended = functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        return self.merge(attended.transpose(1, 2).flatten(2)).add_(hidden)

    def _mlp(self, hidden: Tensor) -> Tensor:
        return self.contract(self.activation(self.expand(self.mlp_norm(hidden)))).add_(hidden)


@torch.no_grad()
def take_layers(
    trunk: Any, embed: Callable[[Tensor], Tensor], side: int, runtime: Runtime
) -> nn.Sequential:
    """Move the layers out of a Hugging Face vision model, to the runtime's device and precision.

    Args:
        embed: From (B, 3, side, side) normalised pixels to the first layer's input.
    """
    layers, originals = nn.Sequential(), trunk.encoder.layers
    typical = embed(_noise(side)) if runtime.precision == "int8" else None
    while originals:  # one at a time, so that there are never two copies of all
        layer = Layer(originals.pop(0), trunk.config)
        if typical is not None:
            typical = layer.to_int8(typical)
        layers.append(layer.to(runtime.device, runtime.dtype))
    return layers


def _noise(side: int) -> Tensor:
    """A fixed picture with edges and blots of every size, as a photo has: (1, 3, side, side)."""
    generator, picture = torch.Generator().manual_seed(0), torch.zeros(1, 3, side, side)
    for octave in range(1, _NOISE_OCTAVES + 1):
        colour, grey = (
            torch.randn(1, n, 2**octave, 2**octave, generator=generator) for n in (3, 1)
        )
        mode = "nearest" if octave % 2 else "bilinear"
        picture += (
            functional.interpolate(colour / 2 + grey, side, mode=mode) * _NOISE_FADING**octave
        )
    return picture / picture.std()
