"""The CPU seconds and peak memory of `fit` up to its first batch, beyond those on 100 pictures.

The captions are made from real ones, and all differ. The features are tiny and name no text
encoder, so the figures are those of reading and parsing the captions.
"""

import argparse
import json
import re
import tempfile
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback

from benchmarks.commands import measure
from benchmarks.loading import CAPTIONS_EACH, write_pictures
from benchmarks.speed import alone

_FEWEST = 100  # pictures, which show what imports and the model take
_MARKUP = re.compile(r"\[/EN#\S+ |\]")
_OWN_FILE = "--data=cvae_grounding.CaptionsDataModule", "--data.classes=classes.txt"
CASES = {
    "reference": ("--config=flickr8k.yaml",),
    "class-words": ("--config=flickr8k.yaml", *_OWN_FILE),
    "own-data": ("--config=own-data.yaml",),
}


class StopAtFirstBatch(Callback):
    def on_train_batch_start(self, *_: Any) -> None:
        raise SystemExit


def distinct_captions(sentences: Path) -> Iterator[str]:
    """Flickr30k's captions, and then each again with the first two words of a later one."""
    texts = (path.read_text("utf-8") for path in sorted(sentences.glob("*.txt")))
    real = [line.split() for text in texts for line in _MARKUP.sub("", text).splitlines() if line]
    seen = set()
    for shift in count():
        for words, later in zip(real, real[shift:], strict=False):
            if (caption := " ".join(later[:2] + words[2:])) not in seen:
                seen.add(caption)
                yield caption


def write_dataset(root: Path, pictures: int, sentences: Path) -> None:
    """The same captions twice: in GVD's reference with boxes, and in a plain captions file."""
    captions = list(islice(distinct_captions(sentences), pictures * CAPTIONS_EACH))
    write_pictures(root, pictures, captions)
    rows = ({"id": str(n // CAPTIONS_EACH), "caption": text} for n, text in enumerate(captions))
    lines = (f"{json.dumps(row | {'split': 'train'})}\n" for row in rows)
    (root / "captions.jsonl").write_text("".join(lines))
    (root / "classes.txt").write_text("man\nwoman\ndog\nshirt\ntennis ball\n")


def first_batch(root: Path, case: str) -> tuple[float, float]:
    flags = f"--data.root={root}", f"--trainer.default_root_dir={root}/runs"
    stop = "--trainer.callbacks=benchmarks.first_batch.StopAtFirstBatch"
    return measure("fit", *CASES[case], *flags, stop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="the folder Sentences of Flickr30k Entities")
    parser.add_argument("--pictures", type=int, nargs="+", default=[7_500, 75_000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for pictures in (_FEWEST, *options.pictures):
            alone(write_dataset, Path(scratch, str(pictures)), pictures, options.sentences)
        for case in options.cases:
            least = first_batch(Path(scratch, str(_FEWEST)), case)
            for pictures in options.pictures:
                seconds, megabytes = first_batch(Path(scratch, str(pictures)), case)
                more = f"{seconds - least[0]:.1f} s, {megabytes - least[1]:,.0f} MB"
                print(f"{case}, {pictures:,} pictures: {more}", flush=True)


if __name__ == "__main__":
    main()
