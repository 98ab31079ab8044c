"""Every golden case, through the `score` command."""

import pytest

from tests.metrics.cases import GOLDEN, arguments, load, needs_java, scored

KINDS = ["basic", "edges", "mixed"]


def close(expected):
    return pytest.approx(expected, abs=1e-6, rel=0)


def with_outcomes(counts):
    return {label: pair for label, pair in counts.items() if pair[1]}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("benchmark", ["flickr_gt", "anet_gt"])
def test_localisation(cli, benchmark, kind):
    expected = load(GOLDEN / benchmark / kind / "expected.json")
    scores = scored(cli, *arguments(f"{benchmark}/{kind}"), "--per_class")
    hits, words = map(sum, zip(*expected["per_class"].values(), strict=True))
    assert scores.pop("per_class") == {"accuracy": expected["per_class"]}
    assert scores == close({"accuracy": expected["accuracy"], "accuracy_per_word": hits / words})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("benchmark", ["flickr_gen", "anet_gen"])
def test_generation(cli, benchmark, kind):
    expected = load(GOLDEN / benchmark / kind / "expected.json")
    scores = scored(cli, *arguments(f"{benchmark}/{kind}"), "--per_class")
    counts, wanted = scores.pop("per_class"), {}
    for mode in ("all", "loc"):
        wanted[f"f1_{mode}"] = expected[mode]["f1"]
        if benchmark == "anet_gen":
            wanted[f"f1_{mode}_per_sentence"] = expected[mode]["f1_per_sent"]
        for side in ("precision", "recall"):
            assert counts[f"{side}_{mode}"] == expected[mode][f"{side}_per_class"]
    assert scores == close(wanted)


@pytest.mark.parametrize("file", ["ground_res.pkl", "ground_res.json"])
@pytest.mark.parametrize("kind", [*KINDS, "repeated_label"])
def test_youcook2(cli, kind, file):
    folder = GOLDEN / "youcook2" / kind
    expected = load(folder / "expected.json")
    expected |= expected.get("without_miscredit", {})
    scores = scored(cli, *arguments(f"youcook2/{kind}", submission=folder / file), "--per_class")
    counts = {unit: with_outcomes(expected[f"{unit}_per_class"]) for unit in ("box", "query")}
    assert scores.pop("per_class") == counts
    names = ("box_macro", "box_micro", "query_macro", "query_micro")
    assert scores == close({name: expected[name] for name in names})


def check_captions(cli, folder, references, submission):
    references = [folder / name for name in references]
    scores = scored(
        cli, "score", "captions", "--reference", *references, "--submission", folder / submission
    )
    expected = load(folder / "expected.json")["scores"]
    assert scores == close({name.lower(): value for name, value in expected.items()})


@needs_java
def test_activitynet_captions(cli):
    folder = GOLDEN / "captions" / "densevid_made_up"
    check_captions(cli, folder, ["references_1.json", "references_2.json"], "submission.json")


@needs_java
def test_coco_captions(cli, real_data):
    folder = real_data / "golden" / "captions" / "coco_flickr"
    check_captions(cli, folder, ["references.json"], "candidates.json")
