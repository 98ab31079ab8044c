import json

import pytest

from cvae_grounding.data.formats.own.samples import read_segments


@pytest.mark.parametrize(
    ("data", "rule"),
    [
        (
            {"database": {"v": {"annotations": [{"segment": [0, 2]}, {"segment": [3, 9]}]}}},
            "youcook2",
        ),
        ({"v": {"duration": 9, "timestamps": [[0, 2], [3, 9]]}}, "auto"),
        (
            {
                "vocab": [],
                "annotations": {
                    "v": {"segments": {"1": {"timestamps": [3, 9]}, "0": {"timestamps": [0, 2]}}}
                },
            },
            "activitynet",
        ),
        (
            [{"id": "v.mp4", "start": 3, "end": "0:09"}, {"id": "v", "start": 0, "end": 2}],
            "auto",
        ),
    ],
)
def test_segment_files(tmp_path, data, rule):
    (tmp_path / "s.json").write_text(json.dumps(data))
    file = read_segments(tmp_path / "s.json")
    assert (file.spans, file.source.reading.frames) == ({"v": {0: (0, 2), 1: (3, 9)}}, rule)
