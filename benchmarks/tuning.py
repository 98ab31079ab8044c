"""Choosing the weights of a grounding rule on val: the same search for every system."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from cvae_grounding import Flickr30kDataModule, Grounding, GroundingModule

START = {"area_weight": 0.3, "vote_overlap": 0.4, "group_margin": 1.3}
CHOICES = {
    "area_weight": (0.0, 0.1, 0.2, 0.3, 0.4, 0.6),
    "vote_overlap": (None, 0.3, 0.4, 0.5),
    "group_margin": (0.7, 1.0, 1.3, 1.6, 2.0, 3.0),
}


@torch.no_grad()
def tune(checkpoint: Path, root: Path, rule: Grounding) -> Grounding:
    """One option after the other, maximise the sum of the two accuracies."""
    module, data = (
        GroundingModule.load_from_checkpoint(checkpoint).eval(),
        Flickr30kDataModule(root),
    )
    data.schema = module.schema
    pipeline, scorer = module.pipeline(), data.scorer("val")
    batches = []
    for batch in data.val_dataloader():
        sentences = [scorer.samples[name].sentences for name in batch.ids]
        scene = module.network.encoder(batch.visual)
        batches.append((batch.ids, pipeline.read(batch.visual, scene, sentences)))

    @cache
    def merit(rule: Grounding) -> float:
        given = {
            name: [placed.sentence for placed in captions]
            for ids, aligned in batches
            for name, captions in zip(ids, pipeline.place(aligned, rule), strict=True)
        }
        return sum(scorer.score_given(given).values())

    rule = replace(rule, **START)
    for name, values in CHOICES.items():
        rule = max((replace(rule, **{name: value}) for value in values), key=merit)
    return rule
