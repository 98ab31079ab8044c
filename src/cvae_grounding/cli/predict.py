"""`cvae-ground predict`: captions and boxes for pictures, videos or a feature store."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.io.signals import exiting_on_sigterm
from cvae_grounding.core.limits import check_confidence, check_fps
from cvae_grounding.training import runs

if TYPE_CHECKING:
    from cvae_grounding import Grounder


def main(args: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="cvae-ground predict",
        description="Caption and ground pictures or videos, or ground given captions in them.",
    )
    add = parser.add_argument
    add(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="a picture, a video, a folder of them, or a feature store (.h5)",
    )
    model = parser.add_mutually_exclusive_group().add_argument
    model("--ckpt_path", type=Path, metavar="FILE", help="the model (the latest run's)")
    model("--untrained", action="store_true", help="ground with the detector alone, with no model")
    given = parser.add_mutually_exclusive_group().add_argument
    given("--caption", metavar="TEXT", help="ground this sentence instead of writing a caption")
    given(
        "--captions",
        type=Path,
        metavar="FILE",
        help="or each caption of this file, in its own picture; any file that `fit` reads",
    )
    add("--fields", metavar="MEANING=FIELD,...", help="its fields, if their names do not tell")
    add(
        "--phrases",
        action="store_true",
        help="ground every phrase, with a model that was trained to ground single words",
    )
    add(
        "--output_dir",
        type=Path,
        default=Path("predictions"),
        metavar="DIR",
        help="for predictions.jsonl, overlays/ and report.html (%(default)s)",
    )
    add("--overwrite", action="store_true", help="delete earlier results there, instead of keeping")
    add(
        "--min_confidence",
        type=float,
        default=0.0,
        metavar="X",
        help="leave out boxes whose chance of being right is less, such as 0.7",
    )
    add(
        "--least_confident_first",
        action="store_true",
        help="fill the report with the captions that have the most doubtful boxes",
    )
    add(
        "--fps",
        type=float,
        help="frames to look at in each second of a video (2, or as in training)",
    )
    add("--no_mp4", action="store_true", help="do not write videos with their boxes")
    add("--pictures", type=Path, metavar="DIR", help="the pictures or videos behind a store")
    add("--device", help="a torch device (the GPU if there is one)")
    add("--detector", metavar="MODEL", help="for --untrained: an OWL-ViT's name or folder")
    options = parser.parse_args(args)
    if options.untrained and options.caption is None and options.captions is None:
        raise InputError(
            "--untrained has no captioner. Give the words to ground with --caption or --captions."
        )
    for option, needed in (("detector", "untrained"), ("fields", "captions")):
        if getattr(options, option) and not getattr(options, needed):
            raise InputError(f"--{option} goes only with --{needed}. Add that, or leave it out.")
    check_confidence(options.min_confidence, "--min_confidence")
    check_fps(options.fps)
    checkpoint = None if options.untrained else options.ckpt_path or _latest()

    # Only now, as these import torch.
    from cvae_grounding import load
    from cvae_grounding.data.formats.own.album import Album
    from cvae_grounding.grounding.grounder import reader_of
    from cvae_grounding.grounding.predict.captions_file import ground_file
    from cvae_grounding.grounding.predict.inputs import is_store
    from cvae_grounding.grounding.predict.job import find_inputs, predict_each
    from cvae_grounding.grounding.predict.output import Output

    if options.fps and all(map(is_store, options.inputs)):
        raise InputError(
            f"{options.inputs[0]}: a store has its frames already. Give --fps to `cvae-ground "
            "extract`, or predict on the videos themselves."
        )
    output = Output(
        options.output_dir,
        options.min_confidence,
        options.least_confident_first,
        not options.no_mp4,
        options.overwrite,
    )
    grounder = (
        load(checkpoint, options.device, options.phrases) if checkpoint else _untrained(options)
    )
    grounder.require(options.caption)
    output.language, reader_of(grounder).fps = grounder.language, options.fps
    print(f"Predicting with {checkpoint or 'the untrained detector'}")
    with exiting_on_sigterm():
        album, inputs = Album(options.pictures), find_inputs(grounder, options.inputs, output)
        if options.captions is None:
            predict_each(grounder, inputs, options.caption, album, output)
        else:
            ground_file(grounder, inputs, options.captions, options.fields, album, output)
    left_out = f" Left out: {len(output.failures):,}, listed above." if output.failures else ""
    print(f"Wrote {counted(output.written, 'prediction')} to {options.output_dir}.{left_out}")
    if output.movies.written:
        movies = counted(len(output.movies.written), "video")
        print(f"Wrote {movies} with boxes to {options.output_dir / 'overlays'}")
    print(f"The report is {options.output_dir / 'report.html'}")


def _latest() -> Path:
    if (checkpoint := runs.latest_checkpoint(None)) is None:
        raise InputError(
            f"{runs.DEFAULT_ROOT}: no trained run. Run `cvae-ground fit` first, name a checkpoint "
            "with --ckpt_path, or pass --untrained."
        )
    return checkpoint


def _untrained(options: argparse.Namespace) -> "Grounder":
    """With the detector that is named, or else that of the first store."""
    from cvae_grounding import Extractor, ExtractorSettings, untrained
    from cvae_grounding.grounding.predict.inputs import is_store

    if options.detector:
        return untrained(Extractor(ExtractorSettings(detector=options.detector), options.device))
    return untrained(next(filter(is_store, options.inputs), None), options.device)
