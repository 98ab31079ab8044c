"""Single captions with all the distributions behind their boxes, which evaluation does not keep."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from cvae_grounding.core.batch import Batch
from cvae_grounding.core.samples import Sentence
from cvae_grounding.placing.sentences import place_words, write_captions
from cvae_grounding.plotting.frames import Frames
from cvae_grounding.plotting.grounded import GroundedPicture
from cvae_grounding.training.module import GroundingModule


def explain(
    module: GroundingModule,
    batch: Batch,
    sentences: Sequence[Sentence] | None,
    pictures: Sequence[Frames],
) -> list[GroundedPicture]:
    """Ground one caption in each picture of a batch.

    Args:
        sentences: The batch's captions, with the words to ground. With None, the model writes them.
        pictures: What to draw each on.
    """
    assert module.schema is not None
    batch, network, rule = batch.to(module.device), module.network, module.grounding
    visual = batch.visual
    with _evaluating(network):
        scene = network.encoder(visual)
        if sentences is None:
            vocabulary = module.schema.vocabulary
            alignments, by_picture = write_captions(network, scene, module.decoding, vocabulary)
        else:
            alignments, by_picture = network(scene, batch.captions), [[s] for s in sentences]
        placed = place_words(alignments, by_picture, rule, visual)
        log_probabilities = {
            "p": alignments.prior,
            "q": alignments.q,
            "posterior": alignments.true_posterior,
            "rule": rule(alignments),
        }
    probabilities = {  # each (B, T, M)
        name: alignments.captions.by_picture(rows.float().exp()).cpu().numpy()
        for name, rows in log_probabilities.items()
    }
    boxes, frames = visual.boxes.cpu().numpy(), visual.frames.cpu().numpy()
    region_counts, sizes = visual.mask.sum(1).tolist(), visual.sizes.int().tolist()
    return [
        GroundedPicture(
            tokens=grounded.tokens,
            words=grounded.words,
            size=(sizes[b][0], sizes[b][1]),
            boxes=boxes[b, :regions],
            frames=frames[b, :regions],
            distributions={
                name: padded[b, : alignments.captions.counts[b] - 1, :regions]  # without END
                for name, padded in probabilities.items()
            },
            pictures=pictures[b],
        )
        for b, ((grounded,), regions) in enumerate(zip(placed, region_counts, strict=True))
    ]


@contextmanager
def _evaluating(network: torch.nn.Module) -> Iterator[None]:
    """Lightning does not switch training mode back on, so a later `fit` needs it put back."""
    modes = [(part, part.training) for part in network.modules()]
    try:
        with torch.no_grad():
            network.eval()
            yield
    finally:
        for part, training in modes:
            part.training = training
