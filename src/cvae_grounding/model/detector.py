"""The detector's classifier, as layers of the network."""

from torch import Tensor, nn

from cvae_grounding.core.batch import NO_CLASS, Captions
from cvae_grounding.model.linear import Linear, linear


class Detector(nn.Module):
    """The detector's last layers: fc7, where it has one, and the class layer W_o."""

    def __init__(self, classes: tuple[Tensor, Tensor], fc7: tuple[Tensor, Tensor] | None) -> None:
        super().__init__()
        self.fc7 = nn.Identity() if fc7 is None else nn.Sequential(_layer(*fc7), nn.ReLU())
        self.classes = _layer(*classes)
        self.has_fc7 = fc7 is not None
        self.on_weights: nn.Module = nn.Identity()

    def rectify(self, dropout: float) -> None:
        """From now on, pass W_o through ReLU and dropout before each use."""
        self.on_weights = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))

    def fine_tuned(self) -> list[Tensor]:
        """What GVD trains more slowly than the rest: fc7 and W_o, but not the class bias."""
        return [*self.fc7.parameters(), self.classes.weight]

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The features that the class layer reads, and its logits."""
        hidden = self.fc7(features)
        weight = self.on_weights(self.classes.weight)
        return hidden, linear(hidden, weight, self.classes.bias)


def own_class_logit(class_logits: Tensor | None, captions: Captions) -> Tensor:
    """o_i[class(y_t)] from (B, M, C) logits: (K, M), and 0 for a word without a class."""
    if class_logits is None:
        raise ValueError("class logits need the detector's classifier")
    classes = captions.pack(captions.classes)
    return class_logits[captions.owner, :, classes.clamp_min(0)] * (classes != NO_CLASS)[:, None]


def _layer(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = nn.Parameter(weight.clone()), nn.Parameter(bias.clone())
    return layer
