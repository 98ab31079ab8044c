import csv
import json

import pytest

from cvae_grounding import InputError
from cvae_grounding.core.samples import GivenPhrase
from cvae_grounding.data.formats.own.samples import read_captions

TEXT = " A red shirt, on a man"


def read(tmp_path, **fields):
    path = tmp_path / "captions.jsonl"
    path.write_text(json.dumps({"id": "a", "caption": TEXT} | fields))
    return read_captions(path).samples[0].sentences[0]


def test_spans_count_the_characters_of_the_caption_as_it_stands(tmp_path):
    entries = [{"span": ["17", "22"]}, {"span": [1.0, 13], "box": [1, 2, 3, 4]}]
    sentence = read(tmp_path, phrases=entries)
    assert sentence.text == TEXT
    assert sentence.phrases == (
        GivenPhrase(4, 6, span=(17, 22)),
        GivenPhrase(0, 3, ((1, 2, 3, 4),), (0,), (1, 13)),
    )
    assert [(m.position, m.label) for m in sentence.mentions] == [(2, "shirt")]

    with (tmp_path / "captions.csv").open("w", newline="") as file:
        rows = [("id", "caption", "phrases"), ("a", TEXT, json.dumps(entries)), ("b", TEXT, "")]
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    first, second = read_captions(tmp_path / "captions.csv").samples
    assert (first.sentences[0].phrases, second.sentences[0].phrases) == (sentence.phrases, None)


def test_an_empty_list_means_no_phrase_and_another_kind_of_field_is_ignored(tmp_path):
    assert read(tmp_path, phrases=[]).phrases == ()
    assert read(tmp_path, phrases=["a red shirt"]).phrases is None


def test_a_span_that_cuts_a_word_gets_a_notice(tmp_path):
    read(tmp_path, phrases=[{"span": [1, 12]}, {"span": [17, 21]}])
    (line,) = read_captions(tmp_path / "captions.jsonl").source.reading.notices.lines()
    assert line.startswith("Check spans that cut a word")
    assert line.endswith("'a ma'")


def test_a_box_of_several_words_knows_where_they_start(tmp_path):
    boxes = [{"word": word, "box": [1, 2, 3, 4]} for word in ("red shirt", "man")]
    assert [m.start for m in read(tmp_path, boxes=boxes).mentions] == [1, None]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"phrases": [{"span": [3, 99]}]}, "not a part of a caption of 22 characters"),
        ({"phrases": [{"span": [5, 5]}]}, "not a part"),
        ({"phrases": [{"span": [-3, 5]}]}, "not a part"),
        ({"phrases": [{"span": [12, 14]}]}, "holds no word"),
        ({"phrases": [{"span": [1.5, 5]}]}, "cannot be read"),
        ({"phrases": [{"span": "15"}]}, "cannot be read"),
        ({"phrases": [{"span": [1, 5]}, "a man"]}, "cannot be read"),
        ({"phrases": [{"span": [1, 5], "box": [9, 9, 1, 1]}]}, "a box cannot be read"),
        ({"phrases": [{"span": [1, 5]}], "caption": ["a dog", "a cat"]}, "exactly one caption"),
    ],
)
def test_a_bad_phrase_is_named_with_its_line(tmp_path, fields, cause):
    with pytest.raises(InputError, match=rf"captions\.jsonl.*{cause}"):
        read(tmp_path, **fields)
