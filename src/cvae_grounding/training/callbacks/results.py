"""The files and the table that `test` leaves."""

import logging
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer

from cvae_grounding.core.errors import counted
from cvae_grounding.core.io.files import write_json, write_text
from cvae_grounding.core.io.outputs import OutputFolder
from cvae_grounding.metrics.confidence import score_confidence
from cvae_grounding.metrics.outcomes import count_misses
from cvae_grounding.metrics.table import (
    format_confidence,
    format_misses,
    format_per_class,
    format_scores,
)
from cvae_grounding.training.runs import BOXED

log = logging.getLogger(__name__)

RESULT_FILES = (
    "metrics.json",
    "misses.json",
    "per-class.txt",
    "confidence.json",
    "captions.json",
    "grounding-gen.json",
    "grounding-gt.json",
    "grounding-gt.pkl",
    "submission_yc2_bb.json",
)
"""Every file that `test` may write, for any benchmark."""


class ResultWriter(Callback):
    """Writes the submission files and the scores, from the first process."""

    def __init__(self, output: OutputFolder) -> None:
        self.output = output

    def on_test_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """This runs before the module starts scoring, so a scorer that dies loses nothing."""
        evaluation = pl_module.evaluation
        evaluation.gather()
        if trainer.is_global_zero:
            given, generated = (evaluation.predictions[kind] for kind in ("given", "generated"))
            evaluation.scorer.write(self.output.stage, given, generated)

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero:
            self._write_scores(pl_module, self.output.stage)

    def _write_scores(self, pl_module: Any, folder: Path) -> None:
        scores, boxed = pl_module.scores, len(pl_module.schema.boxed)
        write_json(folder / "metrics.json", scores | ({BOXED: boxed} if boxed else {}), indent=2)
        print(f"\n{format_scores(scores)}\n")
        if boxed:
            print(f"This model was trained with the true boxes of {counted(boxed, 'picture')}.\n")
        if "ap50" in scores:
            before, after = scores["untrained_ap50"], scores["ap50"]
            print(f"AP50: {after:.1%}, and {before:.1%} without training.\n")
        if (before := pl_module.scores.get("untrained_phrase_accuracy")) is not None:
            after = pl_module.scores["phrase_accuracy"]
            print(f"Phrases right: {after:.1%}, and {before:.1%} without training.\n")
        scorer = pl_module.evaluation.scorer
        if scorer.has_boxes:
            given, best = (pl_module.evaluation.predictions[k] for k in ("given", "upper_bound"))
            misses = count_misses(scorer.outcomes(given), scorer.outcomes(best))
            write_json(folder / "misses.json", misses, indent=2)
            print(f"{format_misses(misses)}\n")
            counts = scorer.per_class(given)
            write_text(folder / "per-class.txt", format_per_class({"accuracy": counts}) + "\n")
            phrases = pl_module.evaluation.predictions.get("phrases") or given
            if confidence := score_confidence(scorer.samples.values(), phrases):
                write_json(folder / "confidence.json", confidence, indent=2)
                print(f"{format_confidence(confidence)}\n")
        elif "ap50" not in scores:
            log.info(
                f"The {pl_module.data.test_split} split has no true boxes, so grounding cannot be "
                "scored here. The submission files are written all the same."
            )
