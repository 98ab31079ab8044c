"""`make photos`: from photos alone to scores, by the README's commands, at several sizes."""

import argparse
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchmarks.commands import fitted, run
from benchmarks.grammar import ungrammatical
from benchmarks.results import markdown, rewrite
from cvae_grounding import Sample
from cvae_grounding.data.formats.flickr30k_raw import has_letters, read_release

SIZES = (200, 1500, 6000)  # training photos
COLUMNS = {
    "cider": "CIDEr",
    "bleu_4": "BLEU-4",
    "absent_phrases": "Absent phrases",
    "phrase_f1_all": "F1_all",
    "phrase_f1_loc": "F1_loc",
    "ungrammatical": "Ungrammatical",
}


def write_captions(root: Path, photos: Mapping[str, Sample], size: int, path: Path) -> None:
    """The first `size` training photos, and all of val and test, as a user's captions file."""
    splits = json.loads((root / "split_ids_flickr30k_entities.json").read_bytes())
    splits["train"] = splits["train"][:size]
    with path.open("w", encoding="utf-8") as file:
        for split, names in splits.items():
            for name in names:
                file.writelines(json.dumps(row) + "\n" for row in _rows(photos[str(name)], split))


def _rows(photo: Sample, split: str) -> Iterator[dict[str, Any]]:
    """Outside training, a caption comes with all its phrases, and with the boxes that they have."""
    for sentence in photo.sentences:
        row = {"id": photo.id, "split": split, "caption": sentence.text}
        if split != "train":
            words = [word for word in re.finditer(r"\S+", sentence.text) if has_letters(word[0])]
            phrases = [
                {"span": [words[phrase.start].start(), words[phrase.end - 1].end()]}
                | ({"box": phrase.boxes[0]} if phrase.boxes else {})
                for phrase in sentence.phrases
            ]
            row |= {"width": photo.size[0], "height": photo.size[1], "phrases": phrases}
        yield row


def scores(folder: Path, size: int) -> dict[str, dict[str, float]]:
    """By split, those of one run, which is trained unless `folder` has it."""
    place = folder / str(size)
    _, minutes = fitted(place, f"--data.root={folder}", f"--data.captions={size}.jsonl")
    found = {}
    for split in ("val", "test"):
        if not (metrics := place / split / "metrics.json").exists():
            flags = [f"--data.test_split={split}", "--java=false", f"--output_dir={metrics.parent}"]
            run("test", f"--trainer.default_root_dir={place}", *flags)
        rows = json.loads(metrics.with_name("captions.json").read_bytes())
        own = {"ungrammatical": sum(ungrammatical([row["caption"] for row in rows])) / len(rows)}
        found[split] = json.loads(metrics.read_bytes()) | own
    found["val"]["minutes"] = minutes
    return found


def _phrase_cells(found: Mapping[str, Mapping[str, float]], prefix: str = "") -> list[str]:
    names = (f"{prefix}phrase_accuracy", f"{prefix}phrase_pairs")
    return [f"{100 * found[split][name]:.1f}" for split in ("val", "test") for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="the Flickr8k-Entities folder")
    parser.add_argument("--images", type=Path, help="its photos (images, in that folder)")
    parser.add_argument("--entities", type=Path, help="has Sentences and Annotations (that folder)")
    parser.add_argument("--runs", type=Path, default=Path("runs/photos"))
    options = parser.parse_args()
    root, folder = options.root, options.runs
    folder.mkdir(parents=True, exist_ok=True)
    photos = read_release(options.entities or root)[1]
    for size in SIZES:
        write_captions(root, photos, size, folder / f"{size}.jsonl")
    if not (store := folder / "features.h5").exists():
        run("extract", options.images or root / "images", "--appearance", "--output", store)
    del photos
    phrases, written = [], []
    for size in SIZES:
        found, name = scores(folder, size), f"{size:,}"
        phrases.append([name, *_phrase_cells(found)])
        for split, minutes in (("val", f"{found['val']['minutes']:.1f}"), ("test", "")):
            cells = [f"{100 * found[split][column]:.1f}" for column in COLUMNS]
            written.append([name, split, *cells, minutes])
    header = ["Training photos"]
    columns = ["Val: phrases", "Val: pairs", "Test: phrases", "Test: pairs"]
    untrained = ["0, `--untrained`", *_phrase_cells(found, "untrained_")]
    rewrite("phrases", markdown([*header, *columns], [untrained, *phrases]))
    rewrite(
        "photos", markdown([*header, "Split", *COLUMNS.values(), "`fit`, CPU minutes"], written)
    )


if __name__ == "__main__":
    main()
