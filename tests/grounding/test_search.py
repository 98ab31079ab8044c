import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cvae_grounding as cg
from cvae_grounding.grounding import search
from tests import balls
from tests.media import write_pictures
from tests.pages import cards

PICTURES = 60


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Random features of more dimensions than the classes need."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("search") / "features.h5"
    boxes = np.array([(30 * n, 0, 30 * n + 20, 20) for n in range(4)], float)
    with cg.StoreWriter(path, "owlvit, made up", "float32") as writer:
        for number in range(PICTURES):
            regions = rng.normal(size=(4, 6)).astype(np.float32)
            writer.add(f"p{number}", cg.Features((120, 30), boxes, regions))
        writer.add_classifier(cg.Classifier(("ball", "cup"), rng.normal(size=(2, 6)), [-8.0, -7.0]))
    return cg.FeatureStore(path)


@pytest.mark.parametrize("text", ["a ball", "a ball and a cup"])
def test_skimming_finds_what_grounding_everything_does(store, monkeypatch, text):
    model = cg.untrained(store, "cpu")
    results = {name: model.ground(store.read(name), text) for name in store.ids}
    scores = {n: np.mean([np.log(w.confidence) for w in r.words]) for n, r in results.items()}
    best = sorted(scores, key=scores.get, reverse=True)[:3]
    monkeypatch.setattr(search, "_FEWEST_GROUNDED", 1)
    monkeypatch.setattr(search, "_PROBED_SAMPLES", 10)
    assert len(search.promising(model.module, store, cg.Sentence(cg.tokenize(text)), 3)) == 15

    found = model.search(store.path, text, top=3)
    assert [result.sample.id for result in found] == best
    assert [result.words for result in found] == [results[name].words for name in best]
    assert [r.sample.score for r in found] == pytest.approx(
        np.exp([scores[n] for n in best]), abs=1e-4
    )
    listed = model.search([store.read(name) for name in store.ids], text, top=3)
    assert [f"p{result.sample.id}" for result in listed] == best


def test_a_video_gives_each_moment_apart(tmp_path):
    whole = balls.features_of([balls.RESTING], count=12)
    shots = tuple(frame // 4 for frame in range(12))
    features = replace(whole, timing=whole.timing._replace(shots=shots))
    features = features.select((features.frames // 4 != 1) | (features.regions[:, 0] < -5))
    path = balls.write_store(tmp_path / "clip.h5", {"clip": features})
    found = cg.untrained(path, "cpu").search(path, "a ball")
    moments = sorted([frame for w in result.words for frame, _ in w.track] for result in found)
    assert moments == [[0, 1, 2, 3], [8, 9, 10, 11]]


def test_the_command_writes_prints_and_shows_the_best_first(cli, store):
    said = cli("predict", store.path, "--untrained", "--caption=a ball", "--top=4").out
    lines = list(map(json.loads, Path("predictions/predictions.jsonl").read_text().splitlines()))
    best = cg.untrained(store, "cpu").search(store, "a ball", top=4)
    assert [(line["id"], line["score"]) for line in lines] == [
        (result.sample.id, pytest.approx(result.sample.score, abs=2e-4)) for result in best
    ]
    page = Path("predictions/report.html").read_text()
    assert len(cards(Path("predictions/report.html"))) == 4
    for text in (said, page):
        places = [text.index(f"{line['id']} (score") for line in lines]
        assert places == sorted(places)


def test_the_best_are_drawn_on_their_pictures_unless_those_have_changed(cli, extract):
    write_pictures(Path("photos"), ["a.png", "b.png", "c.png"])
    extract("photos")
    cli("predict", "features.h5", "--untrained", "--caption=a ball", "--top=2")
    assert len(list(Path("predictions/overlays").iterdir())) == 2
    Path("photos/a.png").write_bytes(Path("photos/b.png").read_bytes())
    found = cg.untrained("features.h5", "cpu").search("features.h5", "a ball")
    assert {result.sample.id for result in found if result.pictures} == {"b", "c"}


def test_few_results_are_printed_and_many_are_not(cli, store, detector):
    write_pictures(Path("photos"), ["a\x1b[2J.png"])
    said = cli("predict", "photos", "--untrained", "--detector", detector, "--caption=A ball").out
    (word,) = json.loads(Path("predictions/predictions.jsonl").read_text())["words"]
    assert f"a ball: {[round(edge) for edge in word['box']]}, {word['confidence']:.0%} sure" in said
    assert "\x1b" not in said
    assert "sure" not in cli("predict", store.path, "--untrained", "--caption=a ball").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--top=0", "--caption=a ball"], "from 1 up"), (["--top=3", "--classes=c.txt"], "only with")],
)
def test_bad_options_are_named(cli, store, flags, message):
    assert message in cli("predict", store.path, "--untrained", *flags, status=2).err
