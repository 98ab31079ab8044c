"""A `Result` is read back from its line of `predictions.jsonl`, and can be scored and drawn."""

import json
from pathlib import Path

import pytest

import cvae_grounding as cg
from tests.outputs.exporting.lines import LEFT, RIGHT, line, word
from tests.test_release import leaves

RELEASE = Path(__file__).parents[1] / "stored" / "a2c4f75"


def stored_lines(name):
    return list(map(json.loads, (RELEASE / f"{name}.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("name", ["photos", "videos"])
def test_a_line_comes_back_as_it_was(name):
    for written in stored_lines(name):
        result = cg.Result.from_line(written)
        again = result.to_line()
        assert leaves(again).items() >= leaves(written).items()
        assert all("member_confidences" in path for path in leaves(again).keys() - leaves(written))
        assert [result.spelling(w) for w in result.words] == [
            w.phrase.lower() for w in result.words
        ]
        assert not result.distributions


@pytest.mark.parametrize("name", ["photos", "videos"])
def test_a_result_that_was_read_back_is_drawn_on_its_picture(name, monkeypatch, caplog):
    monkeypatch.chdir(RELEASE / name)
    written = stored_lines(name)[0]
    result = cg.Result.from_line(written | {"picture": Path(written["picture"]).name})
    blank = cg.Result.from_line(written | {"picture": None})
    assert result.draw().tobytes() != blank.draw().tobytes()
    assert result.words[0].phrase.lower() in result._repr_html_()
    assert not caplog.messages


def test_a_video_of_the_first_release():
    track = [{"frame": 0, "box": RIGHT}, {"frame": 1, "box": LEFT}]
    entry = {"word": "dog", "position": 1, "label": "dog", "box": LEFT, "frame": 1}
    entry |= {"probability": 0.6, "members": [], "seconds": 1.5, "track": track}
    written = {"id": "v", "source": "v.mp4", "caption": "a dog", "size": [96, 64], "words": [entry]}
    (dog,) = cg.Result.from_line(written).words
    assert dog.track == ((0, tuple(RIGHT)), (1, tuple(LEFT)))
    assert [(point.seconds, point.confidence) for point in dog.track] == [(None, 0.6), (1.5, 0.6)]


def test_a_metric_takes_a_result():
    result = cg.Result.from_line(line(word("a dog"), word("a ball")))
    truth = cg.Mention(1, "dog", [LEFT]), cg.Mention(4, "ball", [RIGHT])
    metric = cg.GroundingAccuracy([cg.Sample("a", (cg.Sentence(result.tokens, truth),))])
    metric.update({result.sample.id: [result]})
    assert metric.compute()["accuracy_per_word"] == 0.5
