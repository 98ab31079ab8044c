"""A scoring rule as a torchmetrics `Metric`."""

import json
from collections.abc import Callable, Sized
from functools import partial
from typing import Any

import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from cvae_grounding.core.predictions import Predictions
from cvae_grounding.metrics.captions import Captions
from cvae_grounding.metrics.java import require_spice
from cvae_grounding.metrics.rule import Rule


class RuleMetric(Metric):
    """Keeps the first verdict on each sample id, and scores them all together in `compute`.

    The state is lines of JSON in byte tensors, which torchmetrics can move and gather as it is.
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = False

    lines: list[torch.Tensor]

    def __init__(self, rule: Rule, **kwargs: Any) -> None:
        # A rank that answered from its cache would leave the others waiting in the gather.
        super().__init__(**{"compute_with_cache": False, **kwargs})
        self.rule = rule
        self.add_state("lines", default=[], dist_reduce_fx="cat")

    def update(self, predictions: Predictions) -> None:
        line = bytearray(json.dumps(self.rule.judge(predictions)) + "\n", "ascii")
        self.lines.append(torch.frombuffer(line, dtype=torch.uint8).to(self.device))

    def compute(self) -> dict[str, float]:
        text = dim_zero_cat(self.lines).cpu().numpy().tobytes() if len(self.lines) else b""
        verdicts: dict[str, Any] = {}
        for line in reversed(text.splitlines()):
            verdicts.update(json.loads(line))
        return self.rule.summarise(dict(sorted(verdicts.items())))

    def sync(self, *args: Any, **kwargs: Any) -> None:
        # For an empty list torchmetrics would send floats, while the other ranks send bytes.
        if not len(self.lines):
            self.update({})
        super().sync(*args, **kwargs)


def caption_metric(
    score: Callable[..., dict[str, float]],
    references: Sized,
    official: bool,
    spice: bool,
    **kwargs: bool,
) -> Metric | None:
    """The metric that gives the generated texts by id to `score`; None without references."""
    if not references:
        return None
    if spice:
        require_spice()
    rule = Captions(partial(score, references=references, official=official, spice=spice))
    return RuleMetric(rule, **kwargs)
