"""`cvae-ground extract`: pictures or videos to a feature store."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from cvae_grounding.core.io.videos import FrameRule
from cvae_grounding.features.extraction.annotations import Annotations
from cvae_grounding.features.extraction.settings import (
    DEFAULT_APPEARANCE,
    BoxBias,
    ExtractorSettings,
    Precision,
)

_DETECTOR_OPTIONS = (
    "detector",
    "size",
    "box_bias",
    "regions",
    "segments",
    "frames",
    "fps",
    "shard",
)
_SETTINGS = ("detector", "size", "box_bias", "regions", "cnn", "appearance", "precision", "fps")


def main(args: Sequence[str]) -> None:
    parser = _parser()
    options = parser.parse_args(args)
    if options.batch_size is not None and options.batch_size < 1:
        parser.error("--batch_size must be 1 or more")
    if options.classes and options.captions:
        parser.error("give --classes or --captions, not both")
    if options.frames and options.fps is not None:
        parser.error("give --frames or --fps, not both")
    if options.fields and not (options.captions or options.segments):
        parser.error("--fields needs --captions or --segments")
    adds = options.cnn or options.appearance
    if options.source is None and (options.regions_from is None or adds):
        parser.error("SOURCE is needed: a folder of pictures or videos, named before the options")
    if options.regions_from is not None:
        if given := [name for name in _DETECTOR_OPTIONS if getattr(options, name) is not None]:
            parser.error(f"--regions_from keeps the store's regions, so --{given[0]} has no effect")
        if not (adds or options.classes or options.captions):
            parser.error("--regions_from needs --appearance, --cnn, --classes or --captions")

    from cvae_grounding.features.extraction import planning  # only now, as it imports torch
    from cvae_grounding.features.extraction.shards import Shard
    from cvae_grounding.training.cpu import tune_cpu

    tune_cpu()
    annotations = Annotations(options.classes, options.captions, options.segments, options.fields)
    shared = {
        "device": options.device,
        "batch_size": options.batch_size,
        "overwrite": options.overwrite,
    }
    if options.regions_from is not None:
        job = planning.amend(
            options.regions_from,
            options.output,
            annotations,
            options.source,
            options.cnn,
            options.appearance,
            options.precision,
            **shared,
        )
    else:
        chosen = {
            name: value for name in _SETTINGS if (value := getattr(options, name)) is not None
        }
        job = planning.extract(
            options.source,
            options.output,
            annotations,
            ExtractorSettings(**chosen),
            options.frames,
            shard=None if options.shard is None else Shard.parse(options.shard),
            **shared,
        )
    left_out = f" Left out: {len(job.failures):,}, listed above." if job.failures else ""
    print(f"Wrote {job.written:,} samples to {options.output}.{left_out}")


def _parser() -> argparse.ArgumentParser:
    default = ExtractorSettings()
    parser = argparse.ArgumentParser(
        prog="cvae-ground extract",
        description="Turn pictures or videos into a feature store. "
        "Given a store that exists, it adds what is new, changed or unfinished.",
    )
    add = parser.add_argument
    add("source", type=Path, nargs="?", metavar="SOURCE", help="a folder, or one picture or video")
    add("--output", type=Path, required=True, metavar="STORE", help="the file to write")
    add(
        "--overwrite",
        action="store_true",
        help="drop that store's other samples, or all if the options differ",
    )

    add = parser.add_argument_group(
        "classes", "The words to store a classifier for. The default is a list of everyday nouns."
    ).add_argument
    add("--classes", type=Path, metavar="FILE", help="the names in this file, one a line")
    add("--captions", type=Path, metavar="FILE", help="or the frequent nouns of these captions")
    add(
        "--fields",
        metavar="MEANING=FIELD,...",
        help="the fields of --captions and --segments, if their names do not tell, "
        "such as id=photo,caption=alt_text",
    )

    add = parser.add_argument_group("features").add_argument
    add(
        "--detector",
        help=f"an OWL-ViT on the Hugging Face hub, or a folder ({default.detector})",
    )
    add(
        "--size",
        type=int,
        help=f"the side of the detector's input in pixels ({default.size})",
    )
    add(
        "--box_bias",
        choices=get_args(BoxBias),
        help=f"corrected keeps boxes tight at other sizes than 768 ({default.box_bias})",
    )
    add(
        "--regions",
        type=int,
        help=f"boxes kept of each picture or frame ({default.regions})",
    )
    add(
        "--appearance",
        nargs="?",
        const=DEFAULT_APPEARANCE,
        metavar="MODEL",
        help="add what each region looks like, for better captions: from a SigLIP model on the "
        "Hugging Face hub or in a folder (%(const)s)",
    )
    add("--cnn", help="a timm model for grid and global features, such as resnet50.a1_in1k")
    add(
        "--regions_from",
        type=Path,
        metavar="STORE",
        help="keep this store's regions, and only add --appearance or --cnn, or change the classes",
    )

    add = parser.add_argument_group("videos").add_argument
    add(
        "--segments",
        type=Path,
        metavar="FILE",
        help="captions with times, subtitles, or a table of id, start and end; "
        "the default is the times of --captions, if it has any",
    )
    add(
        "--frames",
        choices=get_args(FrameRule),
        help="auto: 2 a second, and at least 10 a segment; activitynet: 10; youcook2: 1 a second",
    )
    add("--fps", type=float, help="or this many frames a second")

    add = parser.add_argument_group("speed").add_argument
    add("--device", help="a torch device (the GPU if there is one)")
    add("--batch_size", type=int, help="pictures or frames at once (8, and on a CPU 4)")
    add("--shard", metavar="I/N", help="do one of N shares of the files; `join` joins the stores")
    add(
        "--precision",
        choices=get_args(Precision),
        default=default.precision,
        help="auto takes the fastest arithmetic that the device has (%(default)s)",
    )
    return parser
