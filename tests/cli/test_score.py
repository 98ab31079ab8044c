"""What `score` prints, and what it says to files that it cannot use."""

import shutil
import subprocess
import sys

import pytest

from tests.metrics.cases import GOLDEN, arguments, load, save, scored

FLICKR, ANET, YOUCOOK2 = "flickr_gt/basic", "anet_gt/basic", "youcook2/basic"


def test_tables_show_percentages(cli):
    expected = load(GOLDEN / FLICKR / "expected.json")
    output = cli(*arguments(FLICKR), "--per_class")
    rows = [line.split() for line in output.out.splitlines()]
    hits, words = expected["per_class"]["dog"]
    assert ["dog", f"{100 * hits / words:.2f}", f"{hits}/{words}"] in rows
    assert rows[-2] == ["accuracy", f"{100 * expected['accuracy']:.2f}"]
    assert not output.err


def test_scoring_files_does_not_import_torch():
    code = "import sys, cvae_grounding.cli.score; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_missing_samples_are_reported(cli):
    assert "they count as misses" in cli(*arguments("flickr_gt/edges")).err


def test_boxes_as_fractions_are_refused(cli, tmp_path):
    data = load(GOLDEN / FLICKR / "submission.json")
    for entry in (entry for entries in data["results"].values() for entry in entries):
        entry["bbox"] = [[edge / 1000 for edge in box] for box in entry["bbox"]]
    output = cli(*arguments(FLICKR, submission=save(tmp_path / "mine.json", data)), status=2)
    assert "mine.json: its boxes look like fractions" in output.err


def test_gvds_dictionary_serves_as_the_lemma_table(cli, tmp_path):
    case = "anet_gen/mixed"
    dictionary = save(tmp_path / "dic.json", {"wtol": load(GOLDEN / case / "lemmas.json")})
    assert scored(cli, *arguments(case, lemmas=dictionary)) == scored(cli, *arguments(case))


def test_plural_labels_need_no_lemma_table(cli):
    case = "youcook2/edges"
    assert scored(cli, *arguments(case, lemmas=None)) == scored(cli, *arguments(case))


def test_no_hit_at_all_scores_zero(cli, tmp_path):
    case = "flickr_gen/basic"
    data = load(GOLDEN / case / "submission.json")
    data["results"] = {name: [{"clss": [], "bbox": []}] for name in data["results"]}
    path = save(tmp_path / "empty.json", data)
    assert scored(cli, *arguments(case, submission=path)) == {"f1_all": 0, "f1_loc": 0}


def entry(data):
    """The first sentence of a submission that has a word."""
    sentences = (s.values() if isinstance(s, dict) else s for s in data["results"].values())
    return next(sentence for found in sentences for sentence in found if sentence["clss"])


def test_a_misspelt_class_is_reported(cli, tmp_path):
    case = "flickr_gen/basic"
    data = load(GOLDEN / case / "submission.json")
    entry(data)["clss"][0] = "Dog"
    path = save(tmp_path / "cased.json", data)
    assert "such as 'Dog' (1 in all)" in cli(*arguments(case, submission=path)).err


@pytest.mark.parametrize(
    ("case", "damage", "message"),
    [
        (FLICKR, lambda data: data.pop("eval_mode"), "eval_mode is missing"),
        (FLICKR, lambda data: data.update(eval_mode="gen"), "it has 5 entries"),
        (FLICKR, lambda data: data["results"].clear(), "results for none"),
        (FLICKR, lambda data: entry(data)["bbox"].pop(), "differ in length"),
        (FLICKR, lambda data: entry(data)["bbox"][0].pop(), "expected 4, got 3"),
        (ANET, lambda data: entry(data)["bbox_for_all_frames"][0].pop(), "has 9 boxes"),
        (YOUCOOK2, lambda data: data[0].pop(), "four lists of one length"),
        (YOUCOOK2, lambda data: data[0].__setitem__(0, 9999), "names frame 9999"),
        (YOUCOOK2, lambda data: [column.clear() for column in data], "results for none"),
    ],
)
def test_a_bad_submission_is_named_with_its_cause(cli, tmp_path, case, damage, message):
    data = load(GOLDEN / case / ("ground_res.json" if case == YOUCOOK2 else "submission.json"))
    damage(data)
    error = cli(*arguments(case, submission=save(tmp_path / "bad.json", data)), status=2).err
    assert "bad.json" in error
    assert message in error


@pytest.mark.parametrize(
    ("case", "replaced", "message"),
    [
        (FLICKR, {"split": "dev"}, "no split 'dev'. Choose among"),
        (YOUCOOK2, {"split": "dev"}, "Choose a split among val"),
        (YOUCOOK2, {"root": GOLDEN}, "Point to the folder"),
        (FLICKR, {"reference": GOLDEN / ANET / "reference.json"}, "not a Flickr30k"),
        (ANET, {"reference": GOLDEN / FLICKR / "reference.json"}, "not an ActivityNet"),
        (FLICKR, {"submission": GOLDEN / ANET / "submission.json"}, "not a Flickr30k"),
        (ANET, {"submission": GOLDEN / FLICKR / "submission.json"}, "not an ActivityNet"),
        (ANET, {"splits": GOLDEN / FLICKR / "split_ids.json", "split": "val"}, "holds nothing"),
        (FLICKR, {"lemmas": GOLDEN / FLICKR / "split_ids.json"}, "word to lemma"),
    ],
)
def test_the_wrong_file_or_split_is_explained(cli, case, replaced, message):
    assert message in cli(*arguments(case, **replaced), status=2).err


def test_a_split_without_boxes_says_why_there_is_no_score(cli, tmp_path):
    skeleton = load(GOLDEN / ANET / "reference.json")
    for video in skeleton["annotations"].values():
        for segment in video["segments"].values():
            segment.update(frame_ind=[], process_bnd_box=[])
    reference = save(tmp_path / "skeleton.json", skeleton)
    root = shutil.copytree(GOLDEN / YOUCOOK2, "root", ignore=shutil.ignore_patterns("yc2_bb*"))
    for args in (arguments(ANET, reference=reference), arguments(YOUCOOK2, root=root)):
        assert "no true boxes" in cli(*args, status=2).err


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([{"image_id": 1, "caption": "a"}] * 2, "several captions"),
        ([{"image_id": 2, "caption": "a"}], "no reference caption"),
        ([{"image_id": 1, "caption": None}], "is not text"),
        ({"results": {}}, "not an ActivityNet Captions reference"),
    ],
)
def test_bad_captions_are_explained(cli, tmp_path, results, message):
    reference = save(tmp_path / "true.json", {"annotations": [{"image_id": 1, "caption": "a"}]})
    args = ["--reference", reference, "--submission", save(tmp_path / "bad.json", results)]
    assert message in cli("score", "captions", *args, status=2).err
