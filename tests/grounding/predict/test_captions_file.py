"""`predict --captions`, `--untrained` and `--phrases`."""

import json
from pathlib import Path

import pytest

import cvae_grounding as cg
from cvae_grounding.features.extraction.detector import OwlVit
from tests.media import write_pictures
from tests.pages import cards

OUT = Path("predictions")
TEXT = "A Brown  dog’s ball, and <b>two</b> quokkas"


def lines():
    return list(map(json.loads, (OUT / "predictions.jsonl").read_text().splitlines()))


def write_rows(*rows):
    Path("rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return "--captions=rows.jsonl"


def found(line):
    for word in line["words"]:
        assert line["text"][slice(*word["span"])] == word["phrase"]
    return [(word["phrase"], word["word"]) for word in line["words"]]


@pytest.fixture
def extracted(monkeypatch):
    """How many pictures each call of the detector had."""
    calls, detect = [], OwlVit.detect

    def counting(self, images, *more):
        calls.append(len(images))
        return detect(self, images, *more)

    monkeypatch.setattr(OwlVit, "detect", counting)
    return calls


def test_one_command_grounds_a_photo_with_no_model(cli, detector):
    write_pictures(Path(), ["dog.png"])
    caption = "A brown dog chases two quokkas."
    cli("predict", "dog.png", "--untrained", "--detector", detector, "--caption", caption)
    (line,) = lines()
    assert found(line) == [("A brown dog", "dog"), ("two quokkas", "quokkas")]
    assert len(line["words"][1]["members"]) == 2
    assert (OUT / line["overlay"]).is_file()
    (card,) = cards(OUT / "report.html")
    assert len(card.of_class("word")) == 2
    assert "q, knowing" not in card.text

    model = cg.untrained(cg.Extractor(cg.ExtractorSettings(detector=str(detector))))
    result = model.ground("dog.png", caption)
    assert result.to_dict()["words"] == line["words"]
    assert result.pieces() == {2: "a brown dog", 3: "chases", 5: "two quokkas"}
    assert result.distributions["rule"][2].max() >= result.words[0].probability - 1e-6
    with pytest.raises(cg.InputError, match="no captioner"):
        model.caption("dog.png")


def test_every_caption_has_its_line_in_order_and_each_picture_is_read_once(cli, photos, extracted):
    write_pictures(Path("in"), ["a.png", "b.png", "unnamed.png"])
    Path("in/cut.png").write_bytes(Path("in/a.png").read_bytes()[:100])
    rows = [
        ("b.png", "A dog."),
        ("a.png", "It is raining"),
        ("absent.png", "A dog"),
        ("cut.png", "A ball"),
        ("b.png", "..."),
        ("a.png", " A red ball "),
        ("b.png", "A dog."),
    ]
    flag = write_rows(*({"image": name, "caption": text} for name, text in rows))
    output = cli("predict", "in", "--ckpt_path", photos[0], "--phrases", flag)
    assert [(f"{line['id']}.png", line["text"]) for line in lines()] == rows
    dog, ball = [("A dog", "dog")], [("A red ball", "ball")]
    assert list(map(found, lines())) == [dog, [], [], [], [], ball, dog]
    assert [number for number, line in enumerate(lines()) if "error" in line] == [2, 3]
    assert all(name in output.err for name in ("absent.png", "cut.png"))
    assert sum(extracted) == 2
    assert len({line["overlay"] for line in lines()} - {None}) == 5


def test_a_store_gives_what_its_pictures_do_and_they_go_in_batches(cli, photos, extracted):
    flag = write_rows(*({"id": name, "caption": TEXT} for name in "abcd"))
    store, pictures = photos[1] / "features.h5", photos[1] / "photos"
    cli("predict", store, "--untrained", flag)
    stored = lines()
    assert not extracted
    cli("predict", pictures, "--ckpt_path", photos[0], "--phrases", flag)
    assert extracted == [4]
    for one, other in zip(stored, lines(), strict=True):
        assert found(one) == found(other)
        assert found(one)[0] == ("A Brown  dog", "dog")
        for a, b in zip(one["words"], other["words"], strict=True):
            assert a["box"] == pytest.approx(b["box"], abs=1)
    assert "<b>" not in "".join(
        e["tag"] for card in cards(OUT / "report.html") for e in card.elements
    )


def test_a_model_of_single_words_keeps_to_them_unless_phrases_are_given(cli, photos):
    spans = [[36, 43], [0, 19], [2, 13], [0, 19]]
    flag = write_rows(
        {"id": "a", "caption": TEXT},
        {"id": "a", "caption": TEXT, "phrases": [{"span": span} for span in spans]},
        {"id": "b", "caption": TEXT, "phrases": []},
    )
    cli("predict", photos[1] / "features.h5", "--ckpt_path", photos[0], flag)
    words, given, none = lines()
    assert found(words) == [("dog", "dog"), ("ball", "ball")]
    assert [word["span"] for word in given["words"]] == spans
    assert found(given)[0] == ("quokkas", "quokkas")
    assert found(none) == []

    model = cg.load(photos[0])
    features = model.open_store(photos[1] / "features.h5").read("a")
    assert model.ground(features, TEXT, spans=spans).to_dict()["words"] == given["words"]
    with pytest.raises(cg.InputError, match=r"sentence\[1\]: spans: .* not a part"):
        model.ground(features, [TEXT, "a dog"], spans=[None, spans])


def test_generated_captions_get_phrases_too(photos):
    model = cg.load(photos[0], phrases=True, decoding=cg.Decoding(min_length=4, block_repeats=True))
    features = model.open_store(photos[1] / "features.h5").read("a")
    written = model.caption(features)
    assert written.words
    assert written.words == model.ground(features, written.text).words


def test_segments_of_videos_are_cut_at_their_times(cli, videos, extracted):
    rows = [("b", 2, 4), ("a", 0, 1), ("b", 0, 2), ("b", 2, 4)]
    flag = write_rows(
        *({"video": n, "start": a, "end": b, "caption": "a red ball"} for n, a, b in rows)
    )
    cli("predict", videos[1] / "photos", "--ckpt_path", videos[0], "--phrases", "--no_mp4", flag)
    ids = ["b_segment_01", "a_segment_00", "b_segment_00", "b_segment_01"]
    assert [line["id"] for line in lines()] == ids
    assert sum(extracted) == 3 * 10
    for line, (_, start, end) in zip(lines(), rows, strict=True):
        assert start < line["words"][0]["seconds"] < end
        assert line["words"][0]["track"]
        for point in line["words"][0]["track"]:
            assert point["seconds"] == pytest.approx(
                start + (end - start) * (point["frame"] + 0.5) / 10
            )


def test_an_untrained_store_of_videos(cli, videos):
    flag = write_rows({"video": "c.mp4", "caption": "a red ball"})
    cli("predict", videos[1] / "features.h5", "--untrained", flag)
    (line,) = lines()
    word = line["words"][0]
    assert line["id"] == "c_segment_00"
    assert word["seconds"] in [point["seconds"] for point in word["track"]]


def test_captions_in_another_language_are_refused(cli, photos):
    flag = write_rows({"id": "a", "caption": "Ein Hund läuft mit einem Ball über die Wiese"})
    output = cli("predict", photos[1] / "features.h5", "--untrained", flag, status=2)
    assert "look like German, not English" in output.err


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["one", "--untrained"], "no captioner"),
        (["one", "--caption=a dog", "--captions=rows.jsonl"], "does not go with"),
        (["one", "--detector=x"], "only with --untrained"),
        (["one", "two", "--captions=rows.jsonl"], "could mean one/a.png or two/a.png"),
        (["two/b.png", "--captions=rows.jsonl"], "none of its names"),
        (["one", "--captions=absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_gets_one_error(cli, photos, args, cause):
    write_pictures(Path(), ["one/a.png", "two/a.png", "two/b.png"])
    write_rows({"id": "a", "caption": "a dog"})
    model = [] if "--untrained" in args else ["--ckpt_path", photos[0]]
    assert cause in cli("predict", *args, *model, status=2).err
    assert not OUT.exists()
