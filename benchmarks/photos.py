"""`make photos`: from photos alone to scores, by the README's commands, at several sizes."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.results import rewrite
from cvae_grounding.text.english import DANGLING

SIZES = (200, 1500, 6000)
COLUMNS = {
    "cider": "CIDEr",
    "bleu_4": "BLEU-4",
    "broken": "Broken",
    "accuracy": "Class mean",
    "accuracy_per_word": "Per word",
}


def is_broken(caption: str) -> bool:
    """Under three words, a word twice in a row, any three words twice, or a dangling last word."""
    words = caption.split()
    triples = list(zip(words, words[1:], words[2:], strict=False))
    stutters = any(a == b for a, b in pairwise(words))
    return not triples or stutters or len(set(triples)) < len(triples) or words[-1] in DANGLING


def write_captions(root: Path, size: int, path: Path) -> None:
    """The first `size` training photos, and all of val, as a user's captions file."""
    splits = json.loads((root / "split_ids_flickr30k_entities.json").read_bytes())
    splits = {"train": splits["train"][:size], "val": splits["val"]}
    split_of = {str(name): split for split, names in splits.items() for name in names}
    with path.open("w", encoding="utf-8") as file:
        for photo in _annotations(root)["annotations"]:
            if split := split_of.get(str(photo["image_id"])):
                file.writelines(json.dumps(row) + "\n" for row in _rows(photo, split))


def _annotations(root: Path) -> dict[str, Any]:
    return json.loads((root / "flickr30k_cleaned_class.json").read_bytes())


def _rows(photo: dict[str, Any], split: str) -> Iterator[dict[str, Any]]:
    width, height = photo["image_size"]
    for caption in photo["captions"]:
        words = caption["tokens"]
        row = {"id": str(photo["image_id"]), "split": split, "caption": " ".join(words)}
        if split != "train":
            boxes = [
                {"word": words[at], "occurrence": words[: at + 1].count(words[at]), "box": box}
                for at, box in zip(caption["process_idx"], caption["process_bnd_box"], strict=True)
            ]
            row |= {"width": width, "height": height, "boxes": boxes}
        yield row


def scores(folder: Path, size: int, appearance: bool) -> dict[str, float]:
    """Those on val of one run, which is trained unless `folder` has it."""
    place = folder / f"{size}-{'with' if appearance else 'without'}"
    if not (timing := place / "minutes").exists():
        flags = [] if appearance else ["--model.architecture.use_appearance=false"]
        flags += [f"--data.root={folder}", f"--data.captions={size}.jsonl"]
        started = _cpu_seconds()
        _run("fit", "--config=own-data.yaml", f"--trainer.default_root_dir={place}", *flags)
        timing.write_text(str((_cpu_seconds() - started) / 60))
    if not (metrics := place / "val" / "metrics.json").exists():
        flags = ["--data.test_split=val", "--java=false", f"--output_dir={metrics.parent}"]
        _run("test", f"--trainer.default_root_dir={place}", *flags)
    written = [row["caption"] for row in json.loads((place / "val/captions.json").read_bytes())]
    own = {"broken": sum(map(is_broken, written)) / len(written)}
    return json.loads(metrics.read_bytes()) | own | {"minutes": float(timing.read_text())}


def _cpu_seconds() -> float:
    """Of all commands so far. Unlike the clock's, they do not depend on what else is running."""
    return os.times().children_user + os.times().children_system


def _run(*args: object) -> None:
    subprocess.run([sys.executable, "-m", "cvae_grounding", *map(str, args)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="the Flickr8k-Entities folder")
    parser.add_argument("--images", type=Path, help="its photos (images, in that folder)")
    parser.add_argument("--runs", type=Path, default=Path("runs/photos"))
    options = parser.parse_args()
    root, folder = options.root, options.runs
    folder.mkdir(parents=True, exist_ok=True)
    if not (store := folder / "features.h5").exists():
        (classes := folder / "classes.txt").write_text("\n".join(_annotations(root)["vocab"]))
        images = options.images or root / "images"
        _run("extract", images, "--classes", classes, "--appearance", "--output", store)
    lines = [["Training photos", "Appearance", *COLUMNS.values(), "`fit`, CPU minutes"]]
    lines.append(["--:", "---", *["--:"] * (len(COLUMNS) + 1)])
    for size in SIZES:
        write_captions(root, size, folder / f"{size}.jsonl")
        for appearance in (False, True):
            found = scores(folder, size, appearance)
            cells = [f"{100 * found[name]:.1f}" for name in COLUMNS]
            with_it = "yes" if appearance else "no"
            lines.append([f"{size:,}", with_it, *cells, f"{found['minutes']:.1f}"])
    rewrite("photos", "\n".join(f"| {' | '.join(line)} |" for line in lines))


if __name__ == "__main__":
    main()
