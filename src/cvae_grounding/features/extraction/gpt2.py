"""A frozen GPT-2, which reads the beginning of a caption in the words of a vocabulary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, takewhile
from pathlib import Path
from threading import Lock

import torch
from torch import Tensor

from cvae_grounding.features.extraction.prefixes import Prefix, PrefixTree
from cvae_grounding.features.extraction.pretrained import Pretrained, Weights, loading, under
from cvae_grounding.features.extraction.runtime import batches
from cvae_grounding.features.extraction.settings import PINNED
from cvae_grounding.features.extraction.transformer import Layer, Shape, packed

PROMPT = "Describe the photo in one sentence:"
END_TEXT, UNKNOWN_TEXT = ".", " something"

_KIND = "a GPT-2 for `architecture.language_model`"
_LINEARS = {
    "qkv": "attn.c_attn",
    "merge": "attn.c_proj",
    "expand": "mlp.c_fc",
    "contract": "mlp.c_proj",
}
_NORMS = {"layer_norm1": "ln_1", "layer_norm2": "ln_2"}
_ROWS_AT_ONCE = 256
_MOST_REMEMBERED = 400_000  # states, at 1.5 kB each for distilgpt2


@dataclass(frozen=True)
class Gpt2:
    """Which one a model was trained with. A checkpoint keeps this in place of its weights.

    Attributes:
        name: On the Hugging Face hub, or the full path of a folder.
        revision: Its commit on the hub.
    """

    name: str
    revision: str | None
    width: int

    @classmethod
    def named(cls, name: str) -> "Gpt2":
        if is_folder := Path(name).expanduser().is_dir():
            name = str(Path(name).expanduser().resolve())
        with loading(name, _KIND):
            model = Pretrained(name, PINNED.get(name), "gpt2")
            # The hub's cache has a folder for each commit.
            revision = None if is_folder else model.file("config.json").parent.name
            return cls(name, revision, model.config["n_embd"])


class CaptionReader:
    """Takes a word as one token, whose embedding is the mean of those of its pieces.

    It sees no picture and never changes, so it works out the state after each beginning only once.

    Args:
        words: A vocabulary's: the end is first, and the unknown word last.

    Attributes:
        outputs: (V, D). A word's logit is its row times a state. The row is its first piece's.
    """

    def __init__(self, gpt2: Gpt2, words: Sequence[str], device: torch.device) -> None:
        with loading(gpt2.name, _KIND):
            from tokenizers import Tokenizer

            model = Pretrained(gpt2.name, gpt2.revision, "gpt2")
            weights = {name: tensor.to(device) for name, tensor in model.weights().items()}
            weights, config = under(weights, "transformer") or weights, model.config
            shape = Shape(config["n_head"], "gelu_pytorch_tanh", config["layer_norm_epsilon"])
            layers = [Layer(layer, shape) for layer in _arranged(weights)]
            self._norm = shape.norm(weights, "ln_f")
            table, positions = weights["wte.weight"].cpu(), weights["wpe.weight"]
            tokenizer = Tokenizer.from_file(str(model.file("tokenizer.json")))
        texts = [PROMPT, END_TEXT, *map(_as_written, words[1:-1]), UNKNOWN_TEXT]
        prompt, *pieces = (e.ids for e in tokenizer.encode_batch(texts, add_special_tokens=False))
        inputs = torch.stack([table[ids].mean(0) for ids in pieces])
        outputs = table[[ids[0] for ids in pieces]]
        self.outputs = (outputs - outputs.mean(0)).to(
            device
        )  # the same softmax, from smaller numbers
        self._tree = PrefixTree(layers, torch.cat([inputs, table[prompt]]).to(device), positions)
        self._prompt = tuple(range(len(words), len(words) + len(prompt)))
        self._remembered: dict[Prefix, Tensor] = {}
        self._lock = Lock()

    def __call__(self, beginnings: Sequence[Prefix]) -> Tensor:
        """(len(beginnings), D) the state after each sequence of word ids."""
        device, found = self.outputs.device, dict[Prefix, Tensor]()
        with self._lock, torch.no_grad():
            new = sorted(words for words in set(beginnings) if words not in self._remembered)
            for batch in batches(new, _ROWS_AT_ONCE):
                states = self._norm(self._tree([self._prompt + words for words in batch]))
                found.update(zip(batch, states.half().cpu(), strict=True))
            if len(self._remembered) < _MOST_REMEMBERED:
                self._remembered |= found
        rows = [(found if words in found else self._remembered)[words] for words in beginnings]
        return torch.stack(rows).to(device).float()


@lru_cache(maxsize=1)
def caption_reader(gpt2: Gpt2, words: tuple[str, ...], device: torch.device) -> CaptionReader:
    """It is loaded when it is first needed, and kept."""
    with torch.inference_mode(False):  # so that what validation has loaded can serve in training
        return CaptionReader(gpt2, words, device)


def _as_written(word: str) -> str:
    return word if word.startswith(("'", "n't")) else f" {word}"


def _arranged(weights: Weights) -> Iterator[Weights]:
    """Each layer's weights, as a `Layer` names them. GPT-2 stores its matrices transposed."""
    for layer in takewhile(bool, (under(weights, f"h.{number}") for number in count())):
        names = (_LINEARS | _NORMS).items()
        found = {f"{ours}.{part}": t for ours, n in names for part, t in under(layer, n).items()}
        yield found | {f"{name}.weight": packed(found[f"{name}.weight"].T) for name in _LINEARS}
