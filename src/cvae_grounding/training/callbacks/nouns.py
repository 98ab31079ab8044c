"""What `fit` shows of each frequent noun when it ends: a table, and a page of boxes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer

from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.table import align
from cvae_grounding.outputs.plotting.card import Card, render
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.plotting.report import write_page
from cvae_grounding.outputs.result import Result
from cvae_grounding.training.callbacks.examples import frames_of
from cvae_grounding.training.callbacks.preview import printable
from cvae_grounding.training.callbacks.survey import Finding, names
from cvae_grounding.training.module import GroundingModule

_MOST_TRIED = 30  # val pictures of one noun
_SHOWN = 3  # of its surest boxes, and of its least sure


class NounReport(Callback):
    """Prints the findings of the last `Survey`, and writes their boxes to the page at `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not (trainer.is_global_zero and (findings := pl_module.survey.findings)):
            return
        rows, sections = [["Noun", "Val pictures", "Untrained", "Trained"]], []
        for finding in findings:
            name, aucs = " ".join(finding.noun.words), (finding.untrained, finding.trained)
            rows.append([printable(name), str(len(finding.samples)), *(f"{a:.0%}" for a in aucs)])
            found = sorted(_boxes(pl_module, finding), key=lambda f: -f[1].words[0].confidence)
            ends = found[:_SHOWN], found[_SHOWN:][-_SHOWN:]
            cards = [[_card(pl_module, *pair) for pair in end] for end in ends]
            sections.append((name, finding, *cards))
        write_page(self.path, render("nouns.html", title="What was learnt", sections=sections))
        print("How often a val picture that names a noun scores above one that does not:")
        print(f"\n{align(rows)}\n\n50% is chance. Look at the boxes in {self.path}.\n")


def _boxes(module: GroundingModule, finding: Finding) -> Iterator[tuple[Sample, Result]]:
    """In each picture, the first caption that names the noun, with that noun's box alone."""
    pipeline = module.pipeline()
    for sample in finding.samples[:_MOST_TRIED]:
        sentence, index = next(
            (sentence, index)
            for sentence in map(pipeline.lexicon.unannotated, sample.sentences)
            for index, phrase in enumerate(pipeline.lexicon.phrases(sentence))
            if names(finding.noun, phrase)
        )
        (result,) = pipeline.results(module.data.visual_of(sample), [sentence], [Frames()], False)
        yield sample, replace(result, words=result.words[index : index + 1], distributions={})


def _card(module: GroundingModule, sample: Sample, result: Result) -> str:
    title = f"{sample.id}: {result.words[0].confidence:.0%} sure"
    return Card(replace(result, pictures=frames_of(module, sample.id)), title).html()
