"""The detector's classifier, as layers of the network."""

from torch import Tensor, nn

from cvae_grounding.core.batch import NO_CLASS, Captions


class Detector(nn.Module):
    """The detector's last layers: fc7, where it has one, and the class layer W_o."""

    def __init__(self, classes: tuple[Tensor, Tensor], fc7: tuple[Tensor, Tensor] | None) -> None:
        super().__init__()
        self.fc7 = nn.Identity() if fc7 is None else nn.Sequential(_linear(*fc7), nn.ReLU())
        self.classes = _linear(*classes)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The features that the class layer reads, and its logits."""
        hidden = self.fc7(features)
        return hidden, self.classes(hidden)


def own_class_logit(class_logits: Tensor | None, captions: Captions) -> Tensor:
    """o_i[class(y_t)] from (B, M, C) logits: (K, M), and 0 for a word without a class."""
    if class_logits is None:
        raise ValueError("class logits need the detector's classifier")
    classes = captions.pack(captions.classes)
    return class_logits[captions.owner, :, classes.clamp_min(0)] * (classes != NO_CLASS)[:, None]


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = nn.Parameter(weight.clone()), nn.Parameter(bias.clone())
    return layer
