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
class DecoderState:
    """What the language model carries from one call to the next."""

    scene: Scene
    keys: dict[str, Tensor]  # W_x x_i of each attention, computed once for all words
    cells: tuple[Cell | None, Cell | None] = (None, None)  # of each LSTM, (1, B·N, H)

    def reorder(self, rows: Tensor) -> "DecoderState":
        """For beam search: row n takes over the LSTM cells of row `rows[n]`."""
        first, second = (cell and tuple(part[:, rows] for part in cell) for cell in self.cells)
        return replace(self, cells=(first, second))


class LanguageModel(nn.Module):
    """The hidden state s_t and the prior p(z_t | y_<t).

        u_t = LSTM1([v ; emb(y_{t-1})])
        s_t = LSTM2([f(u_t, F) ; k(u_t, X) ; u_t])     or u_t, in the simple decoder
        p(z_t = i | y_<t) = softmax_i a(s_t, x_i)

    No LSTM's input depends on z or on a later layer's output. So teacher forcing runs each layer
    over whole captions in one call, and decoding makes the same call with one word.
    """

    def __init__(self, architecture: Architecture, has_grid: bool) -> None:
        super().__init__()
        two_lstms = architecture.decoder == "two_lstm"
        contexts = []  # what the second LSTM attends to
        if two_lstms:
            contexts = ["grid", "regions"] if has_grid else ["regions"]
        self.first = nn.LSTM(
            architecture.width + architecture.embedding, architecture.width, batch_first=True
        )
        self.contexts = nn.ModuleDict(
            [(name, ConcatScore(architecture.width, architecture.attention)) for name in contexts]  # type: ignore[arg-type]
        )
        if two_lstms:
            self.second = nn.LSTM(
                (len(contexts) + 1) * architecture.width, architecture.width, batch_first=True
            )
        self.prior = ConcatScore(architecture.width, architecture.attention)

    def start(self, scene: Scene) -> DecoderState:
        keys = {name: score.keys(getattr(scene, name)) for name, score in self.contexts.items()}  # type: ignore[operator]
        return DecoderState(scene, keys | {"prior": self.prior.keys(scene.regions)})

    def forward(
        self, previous: Tensor, captions: Captions, state: DecoderState
    ) -> tuple[Tensor, Tensor, DecoderState]:
        """Advance over the (B, N, T, E) embeddings of the previous words.

        Returns:
            s_t (K, H), the prior (K, M), and the state from which to go on.
        """
        scene, rows, lengths = state.scene, previous.shape[:2], captions.lengths.flatten()
        outputs, first_cell = advance(
            self.first, previous.flatten(0, 1), lengths, state.cells[0], scene.global_feature
        )
        hidden, second_cell = captions.pack(outputs.unflatten(0, rows)), None
        if self.contexts:
            attended = [self._attend(name, hidden, captions, state) for name in self.contexts]
            inputs = captions.unpack(torch.cat([*attended, hidden], -1)).flatten(0, 1)
            outputs, second_cell = advance(self.second, inputs, lengths, state.cells[1])
            hidden = captions.pack(outputs.unflatten(0, rows))
        scores = self.prior(hidden, state.keys["prior"], captions)
        prior = normalise(scores, scene.mask[captions.owner])
        return hidden, prior, replace(state, cells=(first_cell, second_cell))

    def _attend(self, name: str, hidden: Tensor, captions: Captions, state: DecoderState) -> Tensor:
        scene = state.scene
        mask = scene.mask if name == "regions" else scene.grid_mask
        assert mask is not None
        scores = self.contexts[name](hidden, state.keys[name], captions)
        return captions.matmul(normalise(scores, mask[captions.owner]).exp(), getattr(scene, name))
