"""Decoding pictures and videos in the background, while the networks work on earlier ones."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import Size, Squashed, count_pixels, squash
from cvae_grounding.core.io.videos import Video
from cvae_grounding.features.extraction.job import Outcomes
from cvae_grounding.features.extraction.runtime import batches
from cvae_grounding.features.sample import Features

T = TypeVar("T")
U = TypeVar("U")

_PICTURE_THREADS = 4
# Larger pictures all go to one thread. That bounds the memory, as a thread keeps what it has freed.
_MAX_PARALLEL_PIXELS = 13_000_000


def each_picture(
    files: Mapping[str, Path],
    sizes: Sequence[Size],
    batch_size: int,
    extract: Callable[[list[str], list[Squashed]], list[Features]],
) -> Outcomes:
    """Apply `extract` to each batch of ids and their pictures, squashed to `sizes`."""

    def decode(path: Path) -> Squashed | InputError:
        try:
            if count_pixels(path) > _MAX_PARALLEL_PIXELS:
                return large_thread.submit(squash, path, sizes).result()
            return squash(path, sizes)
        except InputError as error:
            return error

    decoded = _map_ahead(decode, files.values(), batch_size, _PICTURE_THREADS)
    with ThreadPoolExecutor(1) as large_thread, closing(decoded):
        for batch in batches(zip(files, decoded, strict=True), batch_size):
            yield from ((name, error) for name, error in batch if isinstance(error, InputError))
            if pictures := {name: picture for name, picture in batch if isinstance(picture, tuple)}:
                yield from zip(pictures, extract([*pictures], [*pictures.values()]), strict=True)


def each_segment(
    files: Mapping[str, Path],
    decode: Callable[[Video, str], Iterable[T]],
    batch_size: int,
    extract: Callable[[str, Iterator[T]], Features],
) -> Outcomes:
    """Apply `extract` to each segment's id and the frames that `decode` gives for it.

    Decoding stays two batches ahead, also from one segment to the next.
    """
    frames = _all_frames(files, decode)
    decoded = _map_ahead(lambda _: next(frames, None), repeat(None), 2 * batch_size, threads=1)
    with closing(frames), closing(decoded):
        for name, group in groupby(iter(decoded.__next__, None), itemgetter(0)):
            try:
                yield name, extract(name, (_or_raise(frame) for _, frame in group))
            except InputError as error:
                yield name, error


def _all_frames(
    files: Mapping[str, Path], decode: Callable[[Video, str], Iterable[T]]
) -> Generator[tuple[str, T | InputError]]:
    """Each frame, or the error that ends its segment, with the segment's id."""
    by_video = defaultdict(list)
    for name, path in files.items():
        by_video[path].append(name)
    for path, names in by_video.items():
        try:
            video = Video(path)
        except InputError as error:
            yield from zip(names, repeat(error))
            continue
        with video:
            for name in names:
                try:
                    yield from zip(repeat(name), decode(video, name))
                except InputError as error:
                    yield name, InputError(f"{name}, of {error}")


def _or_raise(frame: T | InputError) -> T:
    if isinstance(frame, InputError):
        raise frame
    return frame


def _map_ahead(
    function: Callable[[T], U], items: Iterable[T], ahead: int, threads: int
) -> Generator[U]:
    """`map` in other threads, which stay `ahead` items in front of the caller."""
    pool, pending = ThreadPoolExecutor(threads), deque[Future[U]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)
