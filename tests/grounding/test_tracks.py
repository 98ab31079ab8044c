import copy
import dataclasses
import pickle

import numpy as np
import pytest

import cvae_grounding as cg
from cvae_grounding.outputs.plotting.motion import point_at
from tests.balls import (
    CROSSING,
    LEAVING,
    RESTING,
    Ball,
    features_of,
    followed,
    write_clip,
    write_store,
)

TWO = "a ball rolls past a ball"
seeds = pytest.mark.parametrize("seed", range(4))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("balls") / "features.h5"
    return cg.untrained(write_store(path, {"clip": features_of(CROSSING)}), "cpu")


def frames(word):
    return [frame for frame, _ in word.track]


@seeds
@pytest.mark.parametrize("count", [7, 10, 24, 60])
@pytest.mark.parametrize(
    "balls", [CROSSING, (Ball((40, 40), (280, 200)), Ball((280, 40), (40, 200)))]
)
def test_look_alikes_that_cross_keep_their_own_tracks(model, balls, count, seed):
    words = model.ground(features_of(balls, count, seed), TWO).words
    assert sorted(followed(word.track, balls) for word in words) == [[0], [1]]
    assert all(frames(word) == list(range(count)) for word in words)


@seeds
def test_so_do_the_members_of_a_group(model, seed):
    (word,) = model.ground(features_of(CROSSING, seed=seed), "two balls").words
    members = ([cg.TrackPoint(0, p.members[n], p.seconds) for p in word.track] for n in (0, 1))
    assert sorted(followed(track, CROSSING) for track in members) == [[0], [1]]
    assert len(word.members) == 2


@seeds
def test_a_thing_that_leaves_loses_its_box_and_does_not_take_anothers(model, seed):
    (alone,) = model.ground(features_of([LEAVING], seed=seed), "a ball").words
    assert frames(alone) == [0, 1, 2, 3, 4]
    balls = LEAVING, RESTING
    words = model.ground(features_of(balls, seed=seed), TWO).words
    assert sorted((followed(w.track, balls), len(w.track)) for w in words) == [([0], 5), ([1], 10)]


def test_a_fast_thing_is_followed_though_its_boxes_never_overlap(model):
    (word,) = model.ground(features_of(CROSSING[:1], count=4), "a ball").words
    assert (frames(word), followed(word.track, CROSSING)) == ([0, 1, 2, 3], [0])


def test_a_thing_may_be_hidden_for_a_moment_but_not_for_long(model):
    whole = features_of([RESTING], count=20)
    for hidden, expected in [([8, 9], 18), (range(4, 12), 8)]:
        shown = ~(np.isin(whole.frames, hidden) & (whole.regions[:, 0] > -5))
        assert len(model.ground(whole.select(shown), "a ball").words[0].track) == expected


def test_a_track_ends_at_a_cut_and_another_begins(model, tmp_path):
    clip = write_clip(tmp_path / "cut.mp4", [RESTING], cut_at=3.1)
    result = model.ground(features_of([RESTING], clip=clip), "a ball")
    assert sorted(map(frames, result.words)) == [list(range(8)), [8, 9]]
    assert [[(w.phrase, w.span) for w in group] for group in result.groups()] == [
        [("a ball", (0, 6))] * 2
    ]
    assert "seen from 3.4 to 3.8 s" in repr(result)
    assert len(cg.Result.from_line(result.to_line()).groups()) == 1


def shown_on(features, shown, shots=None):
    """With the balls on only some frames."""
    features = features.select(np.isin(features.frames, shown) | (features.regions[:, 0] < -5))
    return dataclasses.replace(
        features, timing=features.timing._replace(shots=shots or features.timing.shots)
    )


@seeds
@pytest.mark.parametrize("shots", [None, tuple(frame // 8 for frame in range(40))])
def test_a_thing_is_found_each_time_that_it_is_there_and_only_then(model, shots, seed):
    stays = [list(range(start, start + 4)) for start in (0, 16, 34)]
    features = shown_on(features_of([RESTING], 40, seed), np.ravel(stays), shots)
    words = model.ground(features, "a ball").words
    assert sorted(map(frames, words)) == stays
    assert frames(words[1]) < frames(words[2])


@seeds
def test_each_phrase_comes_first_and_a_group_returns_whole(model, seed):
    shots = (0,) * 5 + (1,) * 5
    features = shown_on(
        features_of((RESTING, Ball((200, 60), (200, 60))), seed=seed), range(10), shots
    )
    assert [word.span for word in model.ground(features, TWO).words] == [(0, 6), (18, 24)] * 2
    assert [len(word.members) for word in model.ground(features, "two balls").words] == [2, 2]


def test_what_is_nowhere_is_not_found_in_every_shot(model):
    features = shown_on(features_of([RESTING]), [], shots=tuple(range(10)))
    (word,) = model.ground(features, "a ball").words
    assert word.confidence < 0.2


def test_points_have_times_and_confidences_and_are_still_pairs(model):
    result = model.ground(features_of([LEAVING]), "a ball")
    (word,), (plain,) = result.words, result.to_dict()["words"]
    assert [point.seconds for point in word.track] == pytest.approx([0.2, 0.6, 1.0, 1.4, 1.8])
    assert all(0.5 < point.confidence < 1 for point in word.track)
    assert dict(word.track)[word.frame] == word.box
    assert word.track[word.frame].confidence == word.confidence
    assert set(plain["track"][0]) == {"frame", "box", "seconds", "confidence"}
    assert dataclasses.asdict(word)["track"] == tuple((f, box) for f, box in word.track)
    for copied in (copy.deepcopy(word), pickle.loads(pickle.dumps(word))):
        assert list(map(vars, copied.track)) == list(map(vars, word.track))


def test_a_threshold_drops_single_points(model):
    result = model.ground(features_of([RESTING]), "a ball")
    chances = sorted(point.confidence for point in result.words[0].track)
    assert len(result.confident(chances[3]).words[0].track) == 7
    (surest,) = result.confident(chances[-1]).words
    assert surest.track == ((surest.frame, surest.box),)
    assert not result.confident(1).words


@pytest.mark.parametrize(
    ("time", "cuts", "left"),
    [
        (1.5, (), 5),
        (0.6, (), 0),
        (0.4, (), None),
        (2.4, (), 10),
        (3, (), None),  # on that frame it was not seen
        (4.5, (), 30),
        (4.6, (), None),
        (2.4, (2.2,), None),
        (0.6, (0.8,), None),
    ],
)
def test_a_box_between_the_frames(time, cuts, left):
    track = [cg.TrackPoint(n, (10 * n, 0, 50, 50), n + 1) for n in (0, 1, 3)]
    point = point_at(track, time, step=1, cuts=cuts)
    assert (point and point.box) == (None if left is None else (left, 0, 50, 50))
