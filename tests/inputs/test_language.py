"""Words that name nothing in the picture get no box, and so no label."""

import csv
import json
from pathlib import Path

import pytest
import torch

import cvae_grounding as cg
from cvae_grounding.data.collate import collate_features
from cvae_grounding.data.lexicon import Lexicon

LABELS = {
    "negated-phrases": {"p0": {"rider"}, "p1": {"street"}, "p2": {"room"}, "p3": {"worker"}},
    "picture-itself-as-phrase": {
        "p0": {"ball"},
        "p1": {"box"},
        "p2": {"ball", "wall"},
        "p3": {"box"},
    },
    "spaced-hyphen": {"p0": {"man", "t-shirt", "couch"}},
}


def predictions():
    return list(map(json.loads, Path("predictions/predictions.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("name", LABELS)
def test_only_things_are_labelled(case, cli, detector, name):
    case(name)
    cli("predict", "photos", "--untrained", "--detector", detector, "--captions=captions.jsonl")
    assert {line["id"]: {w["label"] for w in line["words"]} for line in predictions()} == LABELS[
        name
    ]
    cli("export", "predictions", "--format=csv", "--output=labels.csv", "--min_confidence=0")
    with Path("labels.csv").open(encoding="utf-8-sig") as file:
        exported = {row["category"] for row in csv.DictReader(file)}
    assert exported <= set().union(*LABELS[name].values())


def test_speakers_and_sounds_are_not_tracked(case, cli, detector):
    case("sounds-and-speakers-in-subtitles")
    flags = "--untrained", "--detector", detector, "--captions=clip.srt", "--fps=1"
    cli("predict", "clip.mp4", *flags)
    found = [{word["phrase"] for word in line["words"]} for line in predictions()]
    assert found == [{"The ball"}, set(), {"the box"}]


def test_a_model_of_class_words_leaves_them_out_too(trained):
    model = cg.load(next(trained.rglob("last.ckpt")), "cpu")
    lexicon, (there, absent) = model._pipeline.lexicon, model.classes[:2]
    text = f"a {there} without a {absent}"
    asked = lexicon.asked(cg.Sentence(cg.tokenize(text), text=text))
    assert [mention.label for mention in asked.mentions] == [there]


def test_training_learns_from_a_denial_that_the_thing_is_absent(case, extract, fit):
    case("negated-phrases")
    extract("photos")
    captions = ["A rider with no helmet", "A rider with a helmet", "A rider", "A rider"]
    rows = (
        {"id": f"p{n}", "caption": text, "split": "train" if n < 3 else "val"}
        for n, text in enumerate(captions)
    )
    Path("captions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    fit("--data.min_count=1")
    pipeline = cg.load(next(Path("runs").rglob("last.ckpt")), "cpu")._pipeline
    lexicon, store = Lexicon(pipeline.schema, by_phrase=True), cg.FeatureStore("features.h5")
    features = [store.read("p0"), store.read("p1")]
    scene = pipeline.encode(collate_features(features, pipeline.schema.layout))

    def loss(first):
        sentences = [[cg.Sentence(cg.tokenize(text), text=text)] for text in (first, captions[1])]
        read = lexicon.collate(sentences, [[lexicon.phrases(own[0])] for own in sentences])
        with torch.no_grad():
            return pipeline.network.posterior.eval().own_loss(scene, read)

    assert loss("A rider with no helmet") > loss("A rider is not here")
