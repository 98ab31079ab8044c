import io
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from cvae_grounding import InputError, Result
from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.core.samples import Mention
from cvae_grounding.outputs.plotting import report
from cvae_grounding.outputs.plotting.card import Card
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.plotting.style import colour
from tests.pages import Page, cards, shown_by

DOG, BALL, WHOLE = (40, 60, 199, 179), (280, 120, 359, 199), (0, 0, 399, 199)
GREY = (128, 128, 128)


def result_of(words=None, **changes):
    """A picture of 400 × 200 whose file was squashed to a square."""
    words = words or (GroundedWord(1, "dog", DOG, probability=0.8), GroundedWord(3, "ball", BALL))
    q = np.array([[0.8, 0.2, 0.0]] * 3 + [[0.0, 1.0, 0.0]])
    result = Result(
        tokens=("a", "dog", "and", "ball"),
        words=words,
        size=(400, 200),
        boxes=np.array([DOG, BALL, WHOLE]),
        frames=np.zeros(3, int),
        distributions={"p": np.array([[0.01, 0.29, 0.7]] * 4), "q": q},
        pictures=Frames([Image.new("RGB", (50, 50), GREY)]),
    )
    return replace(result, **changes)


def where(picture, rgb):
    return (np.asarray(picture) == rgb).all(-1)


def extent(mask):
    rows, columns = mask.nonzero()
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def test_boxes_are_drawn_to_the_annotated_size_and_words_have_their_colours():
    picture = result_of().draw()
    left, top, right, bottom = extent(where(picture, GREY))
    assert (right - left) / (bottom - top) == pytest.approx(2, abs=0.02)
    scale = (right - left) / 400
    for rank, box in enumerate([DOG, BALL]):
        coloured = where(picture, ImageColor.getrgb(colour(rank)))
        found = (extent(coloured[top:bottom, left:right]) / scale)[[0, 2, 3]]  # its tag is on top
        np.testing.assert_allclose(found, [box[0], box[2] + 1, box[3] + 1], atol=2)
        assert coloured[bottom:].sum() > 200


def test_a_groups_members_are_drawn_and_listed():
    alone = GroundedWord(1, "dog", WHOLE)
    group = result_of([replace(alone, members=(DOG, BALL))])
    assert where(group.draw(), GREY).sum() < where(result_of([alone]).draw(), GREY).sum() - 500
    assert len(Page(group._repr_html_()).of_class("member")) == 2 * 2  # at rest, and lit
    assert group.to_dict()["words"][0]["members"] == [list(DOG), list(BALL)]


def test_words_that_share_a_box_both_show():
    picture = result_of([GroundedWord(1, "dog", DOG), GroundedWord(3, "ball", DOG)]).draw()
    _, top, _, bottom = extent(where(picture, GREY))
    row = picture.crop((0, (top + bottom) * 2 // 3, picture.width, (top + bottom) * 2 // 3 + 1))
    assert all(where(row, ImageColor.getrgb(colour(rank))).any() for rank in (0, 1))


def test_each_word_of_a_video_is_shown_on_its_frame():
    shades = [(n * 80, 40, 40) for n in range(3)]
    result = result_of(
        [GroundedWord(1, "dog", DOG, frame=2), GroundedWord(3, "ball", BALL, frame=1)],
        frames=np.array([2, 1, 0]),
        pictures=Frames([Image.new("RGB", (8, 8), shade) for shade in shades]),
    )
    assert [where(result.draw(), shade).sum() > 1000 for shade in shades] == [False, True, True]
    card = Page(Card(result).html())
    reds = [shown_by(layer, card).getpixel((0, 0))[0] for layer in card.of_class("layer", "w1")]
    np.testing.assert_allclose(reds, [80, 0, 80], atol=3)  # the answer, p and q


def test_a_card_has_p_beside_q_and_a_rule_that_lights_each_word():
    html = result_of()._repr_html_()
    _, p, q = (Page(figure).text for figure in html.split("<figure>")[1:])
    assert re.findall(r"\d+%", p) == ["29%", "70%"] * 2
    assert re.findall(r"\d+%", q) == ["20%", "80%", "100%"]
    lit = Page(html).of_class("lit")[0]["style"]
    assert lit.startswith("left:10.00%;top:30.00%;width:40.00%;height:60.00%")
    assert all(f".word.w1:{how}) .layer.w1" in html for how in ("hover", "focus"))


def test_true_boxes_mark_hits_and_misses():
    truth = [Mention(position, "x", (DOG,), (0,)) for position in (1, 2, 3)]
    assert "dog✓ and✗ miss ball✗ miss" in Page(Card(result_of(), truth=truth).html()).text


def test_users_text_stays_text(tmp_path):
    text = "<script>\"{x}'&amp;</style>"
    page = report.Report(text)
    page.add(f"{text}\udcff", result_of(tokens=(text,) * 4))
    page.write(tmp_path / "report.html", 1, [text])
    read = Page((tmp_path / "report.html").read_text("utf-8"))
    assert read.text.count(text) == 2 + 1 + 1 + 4 + 4  # title, note, name, tokens and labels
    assert not any(e["tag"] == "script" or {"src", "href"} & set(e) for e in read.elements)


@pytest.mark.parametrize(("limit", "value", "shown"), [("MOST_CARDS", 2, 2), ("MOST_BYTES", 9, 1)])
def test_a_report_is_bounded(tmp_path, monkeypatch, limit, value, shown):
    monkeypatch.setattr(report, limit, value)
    page = report.Report("")
    for name in "abc":
        page.add(name, result_of())
    page.write(tmp_path / "report.html", 3)
    assert len(cards(tmp_path / "report.html")) == shown
    assert f"{shown} of the 3" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("size", [(1, 1), (9000, 3), (3, 9000), (12_000, 12_000)])
def test_odd_shapes_boxes_and_long_captions_stay_small(size):
    boxes = [(-50, -50, 1e5, 1e5), (9, 9, 2, 2), DOG]
    result = result_of(
        [GroundedWord(n, "dog", boxes[n % 3]) for n in range(0, 1000, 20)],
        tokens=("café" * 20,) * 1000,
        distributions=dict.fromkeys("pq", np.full((1000, 3), 1 / 3)),
        size=size,
        pictures=Frames(),
    )
    assert max(result.draw().size) < 1500
    assert len(result._repr_html_()) < 200_000


def test_saving(tmp_path):
    result = replace(result_of(), tokens=(), words=())
    result.save(tmp_path / "new/dog.JPG")
    assert Image.open(tmp_path / "new/dog.JPG").format == "JPEG"
    assert where(Image.open(io.BytesIO(result._repr_png_())), GREY).mean() > 0.5
    assert "no word has a box" in result._repr_html_()
    with pytest.raises(InputError, match=r"End it in \.png"):
        result.save(tmp_path / "dog.txt")


def test_an_unreadable_picture_is_named_once(tmp_path, caplog):
    (tmp_path / "cut.png").write_text("no picture")
    result = result_of(pictures=Frames([tmp_path / "cut.png"]))
    blank = result_of(pictures=Frames()).draw()
    assert [result.draw().tobytes() for _ in range(2)] == [blank.tobytes()] * 2
    assert len(caplog.messages) == 1
    assert "cut.png" in caplog.text
