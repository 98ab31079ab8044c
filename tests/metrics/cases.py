"""The golden cases: made-up inputs, with the scores that the official evaluators gave them."""

import json
import shutil
from pathlib import Path

import pytest

GOLDEN = Path(__file__).parents[1] / "golden"

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="there is no Java")


def load(path):
    return json.loads(path.read_text(encoding="utf-8"))


def save(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def arguments(case, **replaced):
    """The `score` arguments of a grounding case such as "anet_gt/basic"."""
    folder = GOLDEN / case
    if case.startswith("youcook2"):
        benchmark, options = "youcook2", {"root": folder, "submission": folder / "ground_res.pkl"}
    else:
        benchmark = "flickr30k" if case.startswith("flickr") else "activitynet"
        options = {
            "reference": folder / "reference.json",
            "splits": folder / "split_ids.json",
            "submission": folder / "submission.json",
        }
    options["split"] = load(folder / "expected.json")["split"]
    if (folder / "lemmas.json").exists():
        options["lemmas"] = folder / "lemmas.json"
    flags = [(f"--{name}", value) for name, value in (options | replaced).items() if value]
    return ["score", benchmark, *(part for flag in flags for part in flag)]


def scored(cli, *args):
    return json.loads(cli(*args, "--json").out)


def release_copy(source, target, withhold=False):
    """A copy of a YouCook2 case whose box file is in the schema of the dataset's own release."""
    shutil.copytree(source, target)
    path = target / "annotations" / "yc2_bb_val_annotations.json"

    def listed(items):
        return [items[key] for key in sorted(items, key=int)]

    def objects(segment):
        return [
            {"label": item["label"], "boxes": [] if withhold else listed(item["boxes"])}
            for item in listed(segment)
        ]

    database = {
        video: {
            "rwidth": entry["width"],
            "rheight": entry["height"],
            "segments": {key: {"objects": objects(s)} for key, s in entry["annotations"].items()},
        }
        for video, entry in load(path)["database"].items()
    }
    save(path, {"database": database})
    return target
