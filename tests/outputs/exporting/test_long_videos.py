"""The short cuts that keep the time of an export in step with its video's length."""

from hypothesis import given
from hypothesis import strategies as st

from cvae_grounding.core.predictions import GroundedWord, TrackPoint
from cvae_grounding.outputs.exporting.clips import _Segment
from cvae_grounding.outputs.exporting.images import ImageFile
from cvae_grounding.outputs.exporting.merging import Vote, merge
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.plotting.motion import point_at
from cvae_grounding.outputs.result import Result

BOX = (0.0, 0.0, 9.0, 9.0)
FRAMES = st.sets(st.integers(0, 9), min_size=1, max_size=4).map(sorted)


@given(st.lists(FRAMES, max_size=8))
def test_a_vote_joins_the_last_object_whose_first_vote_shares_a_frame(tracks):
    votes, groups = [], []
    for number, frames in enumerate(tracks):
        track = {frame: TrackPoint(frame, BOX) for frame in frames}
        votes.append(vote := Vote((str(number),), "v", "dog", str(number), track))
        if sharing := [group for group in groups if group[0].track.keys() & track.keys()]:
            sharing[-1].append(vote)
        else:
            groups.append([vote])
    assert [thing.phrases for thing in merge(votes)] == [
        {frame: [v.phrase for v in group if frame in v.track] for frame in frames}
        for group in groups
        for frames in [{frame for vote in group for frame in vote.track}]
    ]


@given(FRAMES)
def test_a_track_is_moved_to_every_image_that_it_reaches(frames):
    times = {frame: 0.6 * frame + 0.3 for frame in range(10)}
    track = tuple(TrackPoint(frame, BOX, times[frame]) for frame in frames)
    word = GroundedWord(0, "dog", BOX, frames[0], track=track)
    result = Result(("dog",), (word,), size=(20, 20), pictures=Frames.of_file(None, times))
    segment, images = _Segment([result]), [ImageFile(frame=n, seconds=n / 10) for n in range(70)]
    reached = [image.frame for image in images if point_at(track, image.seconds, segment.step)]
    (moved,) = segment.moved_to(images, ())
    assert [point.frame for point in moved.words[0].track] == reached
