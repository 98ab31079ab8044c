"""Decoding pictures and videos in the background, while the networks work on earlier ones."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

from cvae_grounding.core.errors import InputError
from cvae_grounding.extraction.runtime import batches
from cvae_grounding.extraction.squashing import Decoder, Size, Squashed, squash
from cvae_grounding.io.videos import Video

T = TypeVar("T")


class Cut(NamedTuple):
    """Where a segment lies: the times of its frames, and its `Features.position`."""

    times: Sequence[float]
    position: Sequence[float]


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
    position: Sequence[float]
    frames: Iterator[Squashed]


def segments(
    files: Mapping[str, Path], cut: Callable[[Video, str], Cut], sizes: Sequence[Size], ahead: int
) -> Generator[Segment | Unreadable]:
    """The segments that `files` gives a video for. Decoding stays `ahead` frames in front."""
    with closing(_read_ahead(_frames(files, cut, sizes), ahead)) as frames:
        for head, group in groupby(frames, lambda frame: frame[0]):
            if isinstance(head, Unreadable):
                yield head
            else:
                sample_id, position = head
                yield Segment(sample_id, position, (_or_raise(picture) for _, picture in group))


_Head = tuple[str, Sequence[float]] | Unreadable


def _frames(
    files: Mapping[str, Path], cut: Callable[[Video, str], Cut], sizes: Sequence[Size]
) -> Generator[tuple[_Head, Squashed | InputError]]:
    """Each frame, or the error in its place, after its segment's id and position."""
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
                position: Sequence[float] = ()
                try:
                    times, position = cut(video, sample_id)
                    for image in video.frames(times):
                        yield (sample_id, position), squash(image, sizes)
                except InputError as error:
                    yield (sample_id, position), error


def _or_raise(picture: Squashed | InputError) -> Squashed:
    if isinstance(picture, InputError):
        raise picture
    return picture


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
