"""Lines as `predict` writes them, and what `export` makes of them."""

import json
from pathlib import Path

import cvae_grounding as cg
from cvae_grounding.text.english import singular

LEFT, RIGHT, BOTH = [0, 10, 39, 49], [56, 10, 95, 63], [0, 10, 95, 63]


def word(phrase, box=LEFT, confidence=0.8, **more):
    noun = phrase.split()[-1]
    plain = {"word": noun, "phrase": phrase, "label": singular(noun), "box": box, "frame": 0}
    return plain | {"probability": 0.99, "confidence": confidence, "members": []} | more


def line(*words, name="a", **more):
    """Its caption is the phrases, joined by "with"."""
    tokens, placed = [], []
    for own in words:
        tokens += own["phrase"].split()
        placed.append(own | {"position": len(tokens) - 1})
        tokens.append("with")
    text = " ".join(tokens[:-1])
    plain = {"id": name, "source": f"photos/{name}.png", "text": text, "caption": text}
    return plain | {"size": [96, 64], "words": placed} | more


def coco(folder, **options):
    cg.export(folder, "coco", "coco.json", **{"min_confidence": 0, "overwrite": True} | options)
    return json.loads(Path("coco.json").read_text())


def labels(folder, **options):
    """Each as its category, its box and its score."""
    file = coco(folder, **options)
    names = {category["id"]: category["name"] for category in file["categories"]}
    return [(names[own["category_id"]], own["bbox"], own["score"]) for own in file["annotations"]]
