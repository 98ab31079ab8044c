"""The model's equations as plainly as possible: the tests' oracle and the speed baseline.

It borrows a network's weights and none of its code. It copies the regions for each caption, loops
over words, and runs the whole head for each sample or region.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from cvae_grounding.core.batch import END, NO_CLASS, Captions, Visual

_PADDING = -1e9


class Transcription:
    """All of a batch's captions as rows, each with its own copy of its picture."""

    def __init__(self, network: Any, visual: Visual, captions_each: int) -> None:
        self.network = network
        copies = (t if t is None else t.repeat_interleave(captions_each, 0) for t in visual)
        self.visual = Visual._make(copies)
        self._encode()
        language = network.language
        self.keys = {"prior": language.prior.key(self.x)}
        for name, score in language.contexts.items():
            self.keys[name] = score.key(self.x if name == "regions" else self.grid)
        self.cells: list[Any] = [None, None]

    def _encode(self) -> None:
        encoder, visual = self.network.encoder, self.visual
        dtype = self.network.head.state.weight.dtype
        features = visual.regions.to(dtype)
        location = (visual.boxes / visual.sizes.repeat(1, 2)[:, None]).to(dtype)
        if encoder.layout.video:
            when = visual.frames / visual.frame_counts[:, None]
            location = torch.cat([location, when[..., None]], -1)
        if encoder.detector is not None:
            features = encoder.detector.fc7(features)
            classes = encoder.detector.classes
            self.o = features @ encoder.detector.on_weights(classes.weight).T + classes.bias
        parts = [encoder.fc7_dropout(features), encoder.box(location)]
        if encoder.class_scores:
            parts.append(self.o.softmax(-1))
        self.x = encoder.region(torch.cat([_norm(part) for part in parts], -1))

        if visual.global_feature is None:
            self.v = torch.stack(
                [x[real].mean(0) for x, real in zip(self.x, visual.mask, strict=True)]
            )
        elif visual.positions is None:
            self.v = encoder.summary(visual.global_feature.to(dtype))
        else:
            parts = [visual.global_feature.to(dtype), encoder.position(visual.positions.to(dtype))]
            self.v = encoder.summary(torch.cat([_norm(part) for part in parts], -1))

        if visual.grid is not None and encoder.frames is not None:
            self.grid = _gvd_frames(encoder.frames, visual.grid.to(dtype), visual.grid_mask)
        elif visual.grid is not None:
            self.grid = encoder.cell(visual.grid.to(dtype))
            if encoder.layout.video:
                self.grid = _bidirectional(encoder.timeline, self.grid, visual.grid_mask.sum(1))

    def step(self, previous: Tensor) -> tuple[Tensor, Tensor]:
        """s_t and log p(z_t | y_<t), from y_{t-1}."""
        language, visual = self.network.language, self.visual
        inputs = torch.cat([self.v, self.network.embed(previous)], -1)
        self.cells[0] = _lstm_cell(language.first, inputs, self.cells[0])
        s = u = self.cells[0][0]
        if language.contexts:
            attended = []
            for name, score in language.contexts.items():
                values, mask = (
                    (self.x, visual.mask) if name == "regions" else (self.grid, visual.grid_mask)
                )
                weights = _log_softmax(_concat(score, u, self.keys[name]), mask).exp()
                attended.append((weights[:, None] @ values)[:, 0])
            self.cells[1] = _lstm_cell(
                language.second, torch.cat([*attended, u], -1), self.cells[1]
            )
            s = self.cells[1][0]
        prior = _log_softmax(_concat(language.prior, s, self.keys["prior"]), visual.mask)
        return self.network.head.dropout(s), prior

    def word_distribution(self, s: Tensor, z: Tensor) -> Tensor:
        """log p(y | z, y_<t) = log softmax W_c [Σ z_i x_i ; s], for (rows, S, M) values of z."""
        head = self.network.head
        logits = head.region(z @ self.x) + head.state(s[:, None].repeat(1, z.shape[1], 1))
        if head.class_head:
            classes = self.network.word_classes
            evidence = z @ (self.o - self.o.mean(-1, keepdim=True))
            logits = logits + evidence[..., classes] * (classes != NO_CLASS)
        return logits.log_softmax(-1)

    def q(self, captions: Captions) -> Iterator[Tensor]:
        """log q(z_t | Y) for each t in turn."""
        posterior = self.network.posterior
        words, classes = captions.words.flatten(0, 1), captions.classes.flatten(0, 1)
        v = self.v[:, None].expand(-1, words.shape[1], -1)
        inputs = torch.cat([v, self.network.embed(words)], -1)
        if posterior.bidirectional:
            h = _bidirectional(posterior.reader, inputs, captions.lengths.flatten().clamp_min(1))
        else:
            h = posterior.reader(inputs)[0]
        match = posterior.match
        keys = match.key(self.x) if posterior.score == "concat" else None
        for t in range(words.shape[1]):
            if keys is None:
                scores = (self.x @ match.query(h[:, t])[..., None])[..., 0]
            else:
                scores = _concat(match, h[:, t], keys)
            if posterior.gamma:
                own = self.o[torch.arange(len(words)), :, classes[:, t]]
                scores = scores + posterior.gamma * own * (classes[:, t, None] != NO_CLASS)
            yield _log_softmax(scores, self.visual.mask)


def quantities(
    network: Any,
    visual: Visual,
    captions: Captions,
    estimator: str | None,
    samples: int = 10,
    temperature: float = 0.8,
) -> dict[str, Tensor]:
    """For each real word: `prior` and `ce`; with an estimator, `q`, `kl` and `reconstruction` too.

    The `exact` estimator enumerates the regions, and also gives the `table`.
    """
    model = Transcription(network, visual, captions.words.shape[1])
    words = captions.words.flatten(0, 1)
    posteriors = model.q(captions)
    previous, steps = torch.full_like(words[:, 0], END), []
    for y in words.T:
        s, prior = model.step(previous)

        def likelihood(z: Tensor, s: Tensor = s, y: Tensor = y) -> Tensor:
            return model.word_distribution(s, z)[torch.arange(len(y)), :, y]

        step = {"prior": prior, "ce": -likelihood(prior.exp()[:, None])[:, 0]}
        if estimator is not None:
            q = step["q"] = next(posteriors)
            step["kl"] = (q.exp() * (q - prior)).sum(-1)
            if estimator == "exact":
                one_hots = torch.eye(q.shape[1], dtype=q.dtype, device=q.device)
                step["table"] = likelihood(one_hots.expand(len(q), -1, -1))
                step["reconstruction"] = -(q.exp() * step["table"]).sum(-1)
            else:
                drawn = functional.gumbel_softmax(q[:, None].expand(-1, samples, -1), temperature)
                step["reconstruction"] = -likelihood(drawn).mean(1)
        steps.append(step)
        previous = y
    real = torch.arange(words.shape[1], device=words.device) < captions.lengths.flatten()[:, None]
    return {name: torch.stack([step[name] for step in steps], 1)[real] for name in steps[0]}


def hybrid_loss(parts: dict[str, Tensor], weight: float, beta: float) -> Tensor:
    if not weight:
        return parts["ce"].mean()
    cvae = parts["reconstruction"] + beta * parts["kl"]
    return ((1 - weight) * parts["ce"] + weight * cvae).mean()


def greedy(network: Any, visual: Visual, max_length: int) -> Tensor:
    """(B, T) words under E_p[z], never the unknown one, and END once a caption is over."""
    model = Transcription(network, visual, 1)
    words = [torch.full((len(visual.regions),), END, device=visual.regions.device)]
    for t in range(max_length):
        s, prior = model.step(words[-1])
        best = model.word_distribution(s, prior.exp()[:, None])[:, 0, :-1].argmax(-1)
        words.append(best.masked_fill(words[-1] == END, END) if t else best)
    return torch.stack(words[1:], 1)


def _gvd_frames(layers: Any, frames: Tensor, mask: Tensor) -> Tensor:
    """torch's own BatchNorm on the real frames alone, and then the two GRUs."""
    parts = zip(layers.projections, frames.split(layers.widths, -1), strict=True)
    joined, norm = torch.cat([project(part) for project, part in parts], -1), layers.norm
    normalised = torch.zeros_like(joined)
    normalised[mask] = functional.batch_norm(
        joined[mask], *norm.running.clone(), norm.weight, norm.bias, norm.training
    )
    hidden = _bidirectional(layers.first, normalised.relu(), mask.sum(1))
    return _bidirectional(layers.second, layers.dropout(hidden), mask.sum(1))


def _norm(values: Tensor) -> Tensor:
    return functional.layer_norm(values, values.shape[-1:])


def _log_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(~mask, _PADDING).log_softmax(-1)


def _concat(score: Any, state: Tensor, keys: Tensor) -> Tensor:
    return torch.tanh(score.query(state)[:, None] + keys) @ score.weight


def _lstm_cell(lstm: nn.LSTM, inputs: Tensor, state: Any) -> tuple[Tensor, Tensor]:
    state = state or (inputs.new_zeros(len(inputs), lstm.hidden_size),) * 2
    return torch.lstm_cell(inputs, state, *lstm.all_weights[0])


def _bidirectional(layer: Any, inputs: Tensor, lengths: Tensor) -> Tensor:
    """torch's own bidirectional layer on packed sequences, with the weights of our two halves."""
    onward = layer.onward
    both = type(onward)(onward.input_size, onward.hidden_size, bidirectional=True, device="meta")
    weights = dict(onward.named_parameters())
    weights |= {f"{name}_reverse": value for name, value in layer.backward.named_parameters()}
    packed = pack_padded_sequence(inputs, lengths.cpu(), batch_first=True, enforce_sorted=False)
    outputs = torch.func.functional_call(both, weights, (packed,))[0]
    return pad_packed_sequence(outputs, batch_first=True, total_length=inputs.shape[1])[0]
