"""Pictures of what the model did in validation or testing."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import WandbLogger

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.outputs import OutputFolder
from cvae_grounding.core.io.pictures import save_picture
from cvae_grounding.core.predictions import GroundedSentence
from cvae_grounding.core.samples import Sample, Sentence
from cvae_grounding.outputs.plotting import overlay
from cvae_grounding.outputs.plotting.card import missed
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.plotting.report import Report
from cvae_grounding.outputs.result import Result
from cvae_grounding.training.module import GroundingModule

log = logging.getLogger(__name__)

_EXAMPLES = 6
GRID, REPORT = "examples.png", "report.html"


class ExampleWriter(Callback):
    """After a test, writes `examples.png` if the data has pictures, and `report.html` if asked."""

    def __init__(self, output: OutputFolder, report: bool) -> None:
        self.output = output
        self.report = report

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        if results := [result for _, result in islice(_examples(pl_module), _EXAMPLES)]:
            save_picture(overlay.draw_grid(results), self.output.stage / GRID)
        if self.report:
            _write_report(pl_module, self.output.stage / REPORT)


class ExampleTable(Callback):
    """After each validation, logs the same few pictures with their boxes to Weights & Biases."""

    def __init__(self, logger: WandbLogger) -> None:
        self.logger = logger

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.sanity_checking or not trainer.is_global_zero:
            return
        import wandb  # only now, as it is slow to import

        rows = []
        for sample, given in islice(_examples(pl_module), _EXAMPLES):
            written = _result(pl_module, sample, _generated(pl_module, sample)[0])
            rows.append([sample.id, *(wandb.Image(overlay.draw(one)) for one in (given, written))])
        if rows:
            columns = ["id", "given caption", "generated caption"]
            self.logger.log_table("val/examples", columns, rows, step=trainer.global_step)


def _write_report(module: GroundingModule, path: Path) -> None:
    entries = [
        (bool(missed(grounded.words, sentence.mentions)), sample, sentence)
        for sample in _evaluated(module)
        for sentence, grounded in _captions(module, sample)
    ]
    report = Report(f"Grounding on the {module.data.test_split} split")
    for _, sample, sentence in sorted(entries, key=lambda entry: not entry[0]):
        if report.full:
            break
        report.add(sample.id, _result(module, sample, sentence), sentence.mentions)
    notes = []
    if any(mention.boxes for *_, sentence in entries for mention in sentence.mentions):
        misses = sum(entry[0] for entry in entries)
        notes.append(
            f"True boxes are dashed. Captions with a miss come first: {misses:,} have one."
        )
    report.write(path, len(entries), notes)


def _examples(module: GroundingModule) -> Iterator[tuple[Sample, Result]]:
    """Each sample that has a picture, with its first caption that has a box."""
    for sample in _evaluated(module):
        boxed = [sentence for sentence, grounded in _captions(module, sample) if grounded.words]
        if boxed and (module.data.picture(sample.id) or module.data.video(sample.id)):
            yield sample, _result(module, sample, boxed[0])


def _evaluated(module: GroundingModule) -> list[Sample]:
    evaluation = module.evaluation
    return [evaluation.scorer.samples[name] for name in evaluation.predictions["generated"]]


def _captions(module: GroundingModule, sample: Sample) -> list[tuple[Sentence, GroundedSentence]]:
    """The sample's captions as they were grounded; failing those, the generated one."""
    if not sample.sentences:
        return [_generated(module, sample)]
    given = module.evaluation.predictions["given"][sample.id]
    return list(zip(sample.sentences, given, strict=True))


def _generated(module: GroundingModule, sample: Sample) -> tuple[Sentence, GroundedSentence]:
    (grounded,) = module.evaluation.predictions["generated"][sample.id]
    return module.evaluation.pipeline.lexicon.unannotated(Sentence(grounded.tokens)), grounded


def _result(module: GroundingModule, sample: Sample, sentence: Sentence) -> Result:
    """Run the network again on one caption, because evaluation keeps no distributions."""
    visual, frames = module.data.visual_of(sample), frames_of(module, sample.id)
    return module.evaluation.pipeline.results(visual, [sentence], [frames], linked=False)[0]


def frames_of(module: GroundingModule, sample_id: str) -> Frames:
    data = module.data
    if video := data.video(sample_id):
        try:
            return Frames.of_video(video, data.source.read(sample_id))
        except InputError as error:
            log.warning(f"{error} Its boxes are drawn on a blank.")
    stills = [data.picture(sample_id, n) for n in range(data.source.frame_count(sample_id))]
    return Frames(stills, data.source.timing(sample_id))
