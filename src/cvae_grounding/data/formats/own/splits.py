"""The splits of a captions file that names none."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable

from cvae_grounding.core.segments import video_of

_FIRST_VAL_HASH, _FIRST_TEST_HASH = bytes([205]), bytes([230])  # 80% and 90% of 256


def split_by_hash(ids: Iterable[str]) -> dict[str, str]:
    """About 80, 10 and 10 per cent, with a video's segments together.

    Adding samples moves no others, except in a set so small that a split would be empty.
    """
    draws = {name: hashlib.sha256(video_of(name).encode()).digest() for name in ids}
    order = sorted(set(draws.values()))
    if len(order) < 3:
        return dict.fromkeys(draws, "train")
    test = min(max(bisect_left(order, _FIRST_TEST_HASH), 2), len(order) - 1)
    val = min(max(bisect_left(order, _FIRST_VAL_HASH), 1), test - 1)
    return {
        name: "train" if draw < order[val] else "val" if draw < order[test] else "test"
        for name, draw in draws.items()
    }
