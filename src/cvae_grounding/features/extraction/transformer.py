"""The layers of a transformer, arranged for speed. Those of OWL-ViT and SigLIP are alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cvae_grounding.features.extraction.cache import cached
from cvae_grounding.features.extraction.int8 import Int8Linear, level_channels, rounded
from cvae_grounding.features.extraction.pretrained import Weights, layer_of, under
from cvae_grounding.features.extraction.runtime import Runtime

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From (B, heads, P, ·) queries, keys and values to the same."""

_QUICK_GELU = 1.702  # CLIP's activation is x · sigmoid(1.702 x), which is silu(1.702 x) / 1.702
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "quick_gelu": partial(functional.silu, inplace=True),
    "gelu": functional.gelu,
    "gelu_pytorch_tanh": partial(functional.gelu, approximate="tanh"),
}
_LINEARS = ("qkv", "merge", "expand", "contract")
_NOISE_OCTAVES, _NOISE_FADING = 8, 0.75


class Shape(NamedTuple):
    """What the weights do not tell of a transformer, by the names of its config."""

    num_attention_heads: int
    hidden_act: str
    layer_norm_eps: float

    def updated(self, config: Mapping[str, Any]) -> "Shape":
        shape = self._replace(**{name: config[name] for name in self._fields if name in config})
        if shape.hidden_act not in _ACTIVATIONS:
            raise ValueError(f"its activation is {shape.hidden_act}")
        return shape

    def norm(self, weights: Weights, name: str) -> Callable[[Tensor], Tensor]:
        weight, bias = layer_of(weights, name)
        return lambda x: functional.layer_norm(x, weight.shape, weight, bias, self.layer_norm_eps)


def linear(weights: Weights, name: str) -> Callable[[Tensor], Tensor]:
    weight, bias = layer_of(weights, name)
    if weight.dtype == torch.int8:
        return Int8Linear(weight, weights[f"{name}.steps"], bias)
    if weight.is_mkldnn:
        return lambda x: torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return lambda inputs: functional.linear(inputs, weight, bias)


def packed(weight: Tensor) -> Tensor:
    """On a CPU, a matrix in oneDNN's own layout. Few rows are then multiplied twice as fast."""
    if weight.is_cpu and torch.backends.mkldnn.is_available():
        return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous())
    return weight


def mlp_of(weights: Weights, shape: Shape) -> Callable[[Tensor], Tensor]:
    expand, contract = linear(weights, "expand"), linear(weights, "contract")
    return lambda hidden: contract(_ACTIVATIONS[shape.hidden_act](expand(hidden)))


class Layer:
    """Attention and an MLP, each after a layer norm, from the weights that `arranged` gives."""

    def __init__(self, weights: Weights, shape: Shape) -> None:
        self._heads, self._mlp = shape.num_attention_heads, mlp_of(weights, shape)
        self._attention_norm = shape.norm(weights, "layer_norm1")
        self._mlp_norm = shape.norm(weights, "layer_norm2")
        self._qkv, self._merge = linear(weights, "qkv"), linear(weights, "merge")

    def attend(
        self, hidden: Tensor, attention: Attention = functional.scaled_dot_product_attention
    ) -> Tensor:
        """(B, P, D) to the same."""
        qkv = self._qkv(self._attention_norm(hidden)).unflatten(-1, (3, self._heads, -1))
        attended = attention(*qkv.permute(2, 0, 3, 1, 4))
        return self._merge(attended.transpose(1, 2).flatten(2)).add_(hidden)

    def digest(self, hidden: Tensor) -> Tensor:
        """The MLP's half."""
        return self._mlp(self._mlp_norm(hidden)).add_(hidden)


def arranged(tower: Weights, shape: Shape) -> Iterator[Weights]:
    """Each layer's weights, with its queries, keys and values in one matrix."""
    for own in _numbered(under(tower, "encoder.layers")):
        found = {name: tensor for name, tensor in own.items() if name.startswith("layer_norm")}
        for part in ("weight", "bias"):
            found[f"qkv.{part}"] = torch.cat([own[f"self_attn.{x}_proj.{part}"] for x in "qkv"])
            found[f"merge.{part}"] = own[f"self_attn.out_proj.{part}"]
        yield found | arranged_mlp(own, shape)


def arranged_mlp(weights: Weights, shape: Shape) -> Weights:
    """With CLIP's factor in the weights, its activation is one pass over memory and not three."""
    (expand, inner), (contract, outer) = layer_of(weights, "mlp.fc1"), layer_of(weights, "mlp.fc2")
    if shape.hidden_act == "quick_gelu":
        expand, inner, contract = expand * _QUICK_GELU, inner * _QUICK_GELU, contract / _QUICK_GELU
    names = ("expand.weight", "expand.bias", "contract.weight", "contract.bias")
    return dict(zip(names, (expand, inner, contract, outer), strict=True))


class Layers:
    """A tower's layers, on the runtime's device and in its precision.

    Args:
        source: The file that `tower` comes from.
        typical: Gives an input of the first layer, for which 8-bit layers are levelled.
        recipe: What that input depends on.
    """

    def __init__(
        self,
        tower: Weights,
        shape: Shape,
        source: Path,
        typical: Callable[[], Tensor],
        recipe: object,
        runtime: Runtime,
    ) -> None:
        layers, self._dtype = arranged(tower, shape), runtime.dtype
        if runtime.precision == "int8":
            make = partial(_in_int8, layers, shape, typical)
            layers = _numbered(cached(source, ("int8 layers", shape, recipe), make))
        else:
            layers = ({n: t.to(runtime.device, self._dtype) for n, t in w.items()} for w in layers)
        self._layers = [Layer(weights, shape) for weights in layers]

    def __call__(self, hidden: Tensor) -> Tensor:
        """(B, P, D) to the same, in float32."""
        hidden = hidden.to(self._dtype)
        for layer in self._layers:
            hidden = layer.digest(layer.attend(hidden))
        return hidden.float()


def patches_of(pixels: Tensor, kernels: Tensor, bias: Tensor | None = None) -> Tensor:
    """(B, P, D) embeddings of the patches, row by row. As a product it is twice as fast."""
    side = kernels.shape[-1]
    patches = pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5)
    return functional.linear(patches.flatten(3).flatten(1, 2), kernels.flatten(1), bias)


def _numbered(weights: Weights) -> Iterator[Weights]:
    """Those of layer 0, 1 and so on."""
    yield under(weights, "0")  # even if it is empty, so that the lack of its weights is noticed
    yield from takewhile(bool, (under(weights, str(number)) for number in count(1)))


def _in_int8(layers: Iterable[Weights], shape: Shape, typical: Callable[[], Tensor]) -> Weights:
    """The layers by number, levelled for a typical input of the first, and rounded."""
    found, hidden = Weights(), typical()
    for number, weights in enumerate(layers):
        weights |= _levelled(weights, shape, "layer_norm1", "qkv", hidden)
        hidden = Layer(weights, shape).attend(hidden)
        weights |= _levelled(weights, shape, "layer_norm2", "expand", hidden)
        for name in _LINEARS:
            weights[f"{name}.weight"], weights[f"{name}.steps"] = rounded(weights[f"{name}.weight"])
        hidden = Layer(weights, shape).digest(hidden)
        found |= {f"{number}.{name}": tensor for name, tensor in weights.items()}
    return found


def _levelled(weights: Weights, shape: Shape, norm: str, after: str, typical: Tensor) -> Weights:
    outputs = shape.norm(weights, norm)(typical)
    tensors = level_channels(*layer_of(weights, norm), *layer_of(weights, after), outputs)
    names = (f"{layer}.{part}" for layer in (norm, after) for part in ("weight", "bias"))
    return dict(zip(names, tensors, strict=True))


def noise(side: int) -> Tensor:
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
