"""Decoding pictures and videos in the background, while the networks work on earlier ones."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.videos import Video
from cvae_grounding.core.timing import Timing
from cvae_grounding.features.extraction.runtime import batches
from cvae_grounding.features.extraction.squashing import Decoder, Size, Squashed, squash

T = TypeVar("T")


class Cut(NamedTuple):
    """Where a segment lies: the times of its frames, its `Features.position`, its video's rate."""

    times: Sequence[float]
    position: Sequence[float]
    frame_rate: float = 0.0


class Unreadable(NamedTuple):
    """Why so many samples are left out."""

    error: InputError
    samples: int = 1


def picture_batches(
    files: Mapping[str, Path], sizes: Sequence[Size], batch_size: int
) -> Generator[dict[str, Squashed] | Unreadable]:
    """The pictures by id. The next batch is decoded while one is in use."""
    with Decoder(sizes) as decoder:
        started: Iterable[dict[str, Future[Squashed]]] = (
            {sample_id: decoder.submit(files[sample_id]) for sample_id in batch}
            for batch in [*batches(files, batch_size), []]
        )
        for batch, _ in pairwise(started):
            images = {}
            for sample_id, opening in batch.items():
                try:
                    images[sample_id] = opening.result()
                except InputError as error:
                    yield Unreadable(error)
            if images:
                yield images


class Segment(NamedTuple):
    """`frames` must be used before the next segment is asked for, and may raise `InputError`."""

    id: str
    cut: Cut
    frames: Iterator[Squashed]
    shots: list[int]  # of the frames that have been used

    @property
    def timing(self) -> Timing:
        return Timing(tuple(self.cut.times), tuple(self.shots), self.cut.frame_rate)


def noting_shots(frames: Iterable[tuple[T, int]], shots: list[int]) -> Iterator[T]:
    """The pictures of `frames`. The shot of each is added to `shots` as it passes."""
    for picture, shot in frames:
        shots.append(shot)
        yield picture


def segments(
    files: Mapping[str, Path], cut: Callable[[Video, str], Cut], sizes: Sequence[Size], ahead: int
) -> Generator[Segment | Unreadable]:
    """The segments that `files` gives a video for. Decoding stays `ahead` frames in front."""
    with closing(_read_ahead(_frames(files, cut, sizes), ahead)) as frames:
        for head, group in groupby(frames, lambda frame: frame[0]):
            if isinstance(head, Unreadable):
                yield head
            else:
                shots: list[int] = []
                pictures = noting_shots((_or_raise(frame) for _, frame in group), shots)
                yield Segment(head[0], head[1], pictures, shots)


_Head = tuple[str, Cut] | Unreadable
_Frame = tuple[Squashed, int]  # and its shot


def _frames(
    files: Mapping[str, Path], cut: Callable[[Video, str], Cut], sizes: Sequence[Size]
) -> Generator[tuple[_Head, _Frame | InputError]]:
    """Each frame, or the error in its place, after its segment's id and cut."""
    by_video: dict[Path, list[str]] = {}
    for sample_id, path in files.items():
        by_video.setdefault(path, []).append(sample_id)
    for path, ids in by_video.items():
        try:
            video = Video(path)
        except InputError as error:
            yield Unreadable(error, len(ids)), error
            continue
        with video:
            for sample_id in ids:
                where = Cut((), ())
                try:
                    where = cut(video, sample_id)
                    for image, shot in video.frames_in_shots(where.times):
                        yield (sample_id, where), (squash(image, sizes), shot)
                except InputError as error:
                    yield (sample_id, where), error


def _or_raise(frame: _Frame | InputError) -> _Frame:
    if isinstance(frame, InputError):
        raise frame
    return frame


def _read_ahead(items: Generator[T], count: int) -> Generator[T]:
    thread = ThreadPoolExecutor(1)

    def ask() -> Future[T | None]:
        return thread.submit(lambda: next(items, None))

    try:
        coming = deque(ask() for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(ask())
            yield item
    finally:
        thread.shutdown(cancel_futures=True)
        items.close()
