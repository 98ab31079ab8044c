"""True boxes by time and by the video's own frame number."""

import json
from dataclasses import replace

import pytest

import cvae_grounding as cg
from tests.balls import RESTING, features_of, write_store


def read(folder, *moments, timed=True, field="boxes", **row):
    """The ball's boxes and frames. Those are at 0.5, 1.5, 2.5 and 3.5 s, of 15 a second."""
    features = features_of([RESTING], count=4)
    features = features if timed else replace(features, timing=None)
    write_store(folder / "features.h5", {"clip_segment_00": features})
    what = {"word": "ball"} if field == "boxes" else {"span": [0, 6]}
    boxes = [what | {"box": [n, 0, 99, 50]} | moment for n, moment in enumerate(moments)]
    row |= {"id": "clip", "caption": "a ball", field: boxes}
    (folder / "captions.jsonl").write_text(json.dumps(row))
    (sentence,) = cg.CaptionsDataModule(folder).samples("all")[0].sentences
    word = sentence.mentions[0] if field == "boxes" else sentence.phrases[0]
    return [(int(box[0]), frame) for box, frame in zip(word.boxes, word.frames, strict=True)]


@pytest.mark.parametrize("field", ["boxes", "phrases"])
@pytest.mark.parametrize(
    ("moment", "frame"),
    [
        ({"seconds": 2.2}, 2),
        ({"seconds": 0}, 0),
        ({"video_frame": 14}, 0),
        ({"video_frame": 15.0}, 1),
        ({"video_frame": "59"}, 3),
        ({"frame": 1, "seconds": 3.5}, 1),
    ],
)
def test_a_box_goes_to_the_nearest_frame(tmp_path, field, moment, frame):
    assert read(tmp_path, moment, field=field) == [(0, frame)]


def test_of_a_box_on_every_frame_those_that_were_extracted_stay(tmp_path):
    moments = ({"video_frame": number} for number in range(60))
    assert read(tmp_path, *moments) == [(7, 0), (22, 1), (37, 2), (52, 3)]


@pytest.mark.parametrize(
    ("moment", "row", "notice"),
    [
        ({"frame": 37}, {}, "write `video_frame`"),
        ({"timestamp": 2}, {}, "Give each its `seconds`"),
        ({"seconds": 7}, {"start": 0, "end": 8}, "higher --fps"),
    ],
)
def test_what_is_likely_a_mistake_is_refused(tmp_path, moment, row, notice):
    with pytest.raises(cg.InputError, match=notice):
        read(tmp_path, moment, **row)


@pytest.mark.parametrize(
    ("moment", "options", "cause"),
    [
        ({"seconds": 2000}, {}, "outside its 0 to 4 s"),
        ({"seconds": 0}, {"start": 0.4, "end": 4}, "from the start of the video"),
        ({"seconds": 3}, {"start": 2, "end": 4}, "is from 0.5 to 3.5 s"),
        ({"seconds": -1}, {}, "its `seconds` is -1"),
        ({"seconds": "nan"}, {}, "its `seconds` is nan"),
        ({"video_frame": 1.5}, {}, "its `video_frame` is 1.5"),
        ({"seconds": 1}, {"timed": False}, "Run `cvae-ground extract` again"),
    ],
)
def test_what_cannot_be_placed(tmp_path, moment, options, cause):
    with pytest.raises(cg.InputError, match=r"captions\.jsonl") as error:
        read(tmp_path, moment, **options)
    assert cause in str(error.value)
