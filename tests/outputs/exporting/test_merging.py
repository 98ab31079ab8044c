"""Which labels a picture's captions give."""

import json
from pathlib import Path

import pytest

import cvae_grounding as cg
from tests.outputs.exporting.lines import BOTH, LEFT, RIGHT, coco, labels, line, word

NEARLY_LEFT = [2, 10, 41, 49]


def names(folder, **options):
    return [name for name, *_ in labels(folder, **options)]


def test_captions_that_agree_give_one_surer_label_wherever_they_are_in_the_file(predictions):
    first, second = line(word("a dog")), line(word("a brown dog", NEARLY_LEFT))
    folder = predictions(first, line(word("a dog"), name="b"), second)
    (_, box, agreed), (_, _, alone) = labels(folder)
    assert (box, alone) == ([1, 10, 40, 40], 0.8)
    assert agreed > alone
    assert coco(folder)["annotations"][0]["phrases"] == ["a dog", "a brown dog"]
    assert len(labels(folder, min_confidence=0.801)) == 1


def test_a_caption_that_is_repeated_adds_no_confidence(predictions):
    assert labels(predictions(*[line(word("a dog"))] * 3)) == [("dog", [0, 10, 40, 40], 0.8)]


def test_a_group_gives_its_members_which_merge_with_single_things(predictions):
    group = line(word("two brown dogs", BOTH, members=[LEFT, RIGHT]))
    found = labels(predictions(group, line(word("a dog", RIGHT))))
    assert sorted(own[:2] for own in found) == [("dog", [0, 10, 40, 40]), ("dog", [56, 10, 40, 54])]


def test_two_names_are_one_object_unless_a_caption_has_both(predictions):
    man, surfer = word("a man", confidence=0.9), word("a surfer")
    assert names(predictions(line(man), line(surfer))) == ["man"]
    assert names(predictions(line(man, word("a wetsuit")))) == ["man", "wetsuit"]


@pytest.mark.parametrize(
    ("phrase", "category"),
    [
        ("two brown dogs", "dog"),
        ("a red traffic light", "traffic light"),
        ("two tennis balls", "tennis ball"),
        ("a hot dog", "hot dog"),
        ("an orange shirt", "shirt"),
        ("an orange", "orange"),
        ("a leather jacket", "jacket"),
    ],
)
def test_a_category_is_the_noun_with_its_compound(predictions, phrase, category):
    assert names(predictions(line(word(phrase)))) == [category]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "person: man, woman\ndog\ntraffic_light\n"),
        ("c.txt", "\ufeff# mine\r\nMan, Woman → person\r\n\r\ndog\r\ntraffic_light"),
        ("c.yaml", "person: [man, woman]\ndog: []\ntraffic_light: []"),
        ("c.json", json.dumps({"person": ["man", "woman"], "dog": [], "traffic_light": []})),
    ],
)
def test_a_file_limits_and_maps_the_categories(predictions, name, text):
    phrases = "two women", "a hot dog", "a sled dog", "a tree", "traffic lights"
    folder = predictions(*(line(word(own), name=str(n)) for n, own in enumerate(phrases)))
    Path(name).write_text(text, "utf-8", newline="")
    assert names(folder, categories=name) == ["person", "dog", "traffic_light"]
    summary = cg.export(folder, "csv", "labels.csv", categories=name)
    assert summary.unlisted == {"hot dog": 1, "tree": 1}


@pytest.mark.parametrize(
    ("phrase", "category"),
    [
        ("a woman", "person"),
        ("two young boys", "person"),
        ("a tennis player", "person"),
        ("a man", "man"),
        ("a wooden table", "dining table"),
    ],
)
def test_a_noun_without_a_category_of_its_own_takes_that_of_its_kind(predictions, phrase, category):
    folder = predictions(line(word(phrase)), line(word("a dvd player"), name="b"))
    assert names(folder, categories=["person", "man", "dining table"]) == [category]


def test_unsure_labels_are_left_out_by_default(predictions):
    folder = predictions(line(word("a dog", confidence=0.71), word("a cat", RIGHT, 0.69)))
    assert cg.export(folder, "csv", "labels.csv").kept == {"dog": 1}
    with pytest.raises(cg.InputError, match="none of its 2 labels is sure enough"):
        cg.export(folder, "coco", "none.json", min_confidence=0.9)


def test_a_coco_file_gives_its_categories_with_their_ids(predictions):
    folder, given = (
        predictions(line(word("a dog"))),
        [{"id": 18, "name": "dog", "supercategory": "pet"}],
    )
    Path("instances.json").write_text(json.dumps({"images": [], "categories": given}))
    file = coco(folder, categories="instances.json")
    assert (file["categories"], file["annotations"][0]["category_id"]) == (given, 18)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no category"),
        ("man, woman, person", "line 1: .* which is the category"),
        ("tree\nhouse", "no phrase names any of these categories. The phrases name man"),
        ("person: man\nmale: man", "line 2: 'man' would be both"),
    ],
)
def test_a_file_of_categories_that_is_not_clear(predictions, text, cause):
    folder = predictions(line(word("a man")))
    Path("c.txt").write_text(text)
    with pytest.raises(cg.InputError, match=rf"c\.txt.*{cause}"):
        coco(folder, categories="c.txt")
