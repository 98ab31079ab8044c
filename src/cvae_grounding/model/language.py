"""The language model and the prior over regions."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from cvae_grounding.core.batch import Captions
from cvae_grounding.model.architecture import Architecture
from cvae_grounding.model.attention import ConcatScore
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.recurrent import Cell, advance
from cvae_grounding.model.regions import normalise


@dataclass(frozen=True)
class Memory:
    """What the language model carries from one call to the next."""

    scene: Scene
    keys: dict[str, Tensor]  # for each attention
    cells: tuple[Cell | None, Cell | None] = (None, None)  # of each LSTM, (1, B·N, H)

    def follow(self, rows: Tensor) -> "Memory":
        """Let each caption continue from the caption that `rows` names."""
        first, second = (cell and tuple(part[:, rows] for part in cell) for cell in self.cells)
        return replace(self, cells=(first, second))


class LanguageModel(nn.Module):
    """The state s_t and the prior p(z_t | y_<t).

        u_t = LSTM1([v ; emb(y_{t-1})])
        s_t = LSTM2([f(u_t, F) ; k(u_t, X) ; u_t])     or u_t, in the simple decoder
        p(z_t = i | y_<t) = softmax_i a(s_t, x_i)

    Neither LSTM reads z or a later layer, so one call serves a whole caption or a single word.
    """

    def __init__(self, shape: Architecture, has_grid: bool) -> None:
        super().__init__()
        two_lstms = shape.decoder == "two_lstm"
        contexts = ["grid", "regions"][not has_grid :] if two_lstms else []
        self.first = nn.LSTM(shape.width + shape.embedding, shape.width, batch_first=True)
        self.contexts = nn.ModuleDict(
            [(name, ConcatScore(shape.width, shape.attention)) for name in contexts]  # type: ignore[arg-type]
        )
        if two_lstms:
            self.second = nn.LSTM((len(contexts) + 1) * shape.width, shape.width, batch_first=True)
        self.prior = ConcatScore(shape.width, shape.attention)

    def start(self, scene: Scene) -> Memory:
        keys = {name: score.keys(getattr(scene, name)) for name, score in self.contexts.items()}  # type: ignore[operator]
        return Memory(scene, keys | {"prior": self.prior.keys(scene.regions)})

    def forward(
        self, previous: Tensor, captions: Captions, memory: Memory
    ) -> tuple[Tensor, Tensor, Memory]:
        """s (K, H), the prior and the memory, from the previous words' (B, N, T, E) embeddings."""
        scene, rows = memory.scene, previous.shape[:2]
        outputs, first_cell = advance(
            self.first, previous.flatten(0, 1), memory.cells[0], scene.global_feature
        )
        states, second_cell = captions.pack(outputs.unflatten(0, rows)), None
        if self.contexts:
            attended = [self._attend(name, states, captions, memory) for name in self.contexts]
            inputs = captions.unpack(torch.cat([*attended, states], -1)).flatten(0, 1)
            outputs, second_cell = advance(self.second, inputs, memory.cells[1])
            states = captions.pack(outputs.unflatten(0, rows))
        scores = self.prior(states, memory.keys["prior"], captions)
        prior = normalise(scores, scene.mask[captions.owner])
        return states, prior, replace(memory, cells=(first_cell, second_cell))

    def _attend(self, name: str, states: Tensor, captions: Captions, memory: Memory) -> Tensor:
        scene = memory.scene
        mask = scene.mask if name == "regions" else scene.grid_mask
        assert mask is not None
        scores = self.contexts[name](states, memory.keys[name], captions)
        return captions.matmul(normalise(scores, mask[captions.owner]).exp(), getattr(scene, name))
