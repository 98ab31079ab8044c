"""Pictures and video segments, decoded and passed through the networks by several threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from threading import Event
from typing import TypeVar

import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import Size, Squashed, count_pixels, squash
from cvae_grounding.core.io.videos import Video
from cvae_grounding.features.extraction.job import Outcomes
from cvae_grounding.features.extraction.runtime import batches
from cvae_grounding.features.sample import Features

T = TypeVar("T")

Outcome = tuple[str, Features | InputError]

Worker = Callable[[Mapping[str, Path], Event], list[Outcome]]
"""Makes the features of some files, by sample id. It gives up once the event is set."""

_AHEAD = 4  # tasks begun for each worker, beyond those whose outcomes have been taken
_MAX_PARALLEL_PIXELS = 13_000_000
# Larger pictures all go to one thread. That bounds the memory, as a thread keeps what it has freed.
_LARGE_PICTURES = ThreadPoolExecutor(1)


def spread(files: Mapping[str, Path], size: int, workers: Sequence[Worker]) -> Outcomes:
    """Hand out `size` samples at a time to whichever worker is free. The order is kept.

    Each worker has a thread, and the threads share torch's cores. A core that has a picture to
    itself wastes no time on waiting for others.
    """
    tasks, free, stop = (
        list(map(dict, batches(files.items(), size))),
        SimpleQueue[Worker](),
        Event(),
    )
    for worker in workers:
        free.put(worker)

    def work(task: Mapping[str, Path]) -> list[Outcome]:
        worker = free.get()
        try:
            return [] if stop.is_set() else worker(task, stop)
        except BaseException:
            stop.set()
            raise
        finally:
            free.put(worker)

    cores, threads = torch.get_num_threads(), max(min(len(workers), len(tasks)), 1)
    pool = ThreadPoolExecutor(threads, "", torch.set_num_threads, (max(cores // threads, 1),))
    pending = deque[Future[list[Outcome]]]()
    try:
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) > _AHEAD * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def picture_worker(
    sizes: Sequence[Size], extract: Callable[[list[str], list[Squashed]], list[Features]]
) -> Worker:
    """It applies `extract` to the ids and their pictures, squashed to `sizes`."""

    def work(files: Mapping[str, Path], _: Event) -> list[Outcome]:
        pictures, failures = {}, list[Outcome]()
        for name, path in files.items():
            try:
                if count_pixels(path) > _MAX_PARALLEL_PIXELS:
                    pictures[name] = _LARGE_PICTURES.submit(squash, path, sizes).result()
                else:
                    pictures[name] = squash(path, sizes)
            except InputError as error:
                failures.append((name, error))
        found = extract([*pictures], [*pictures.values()]) if pictures else []
        return [*failures, *zip(pictures, found, strict=True)]

    return work


def segment_worker(
    decode: Callable[[Video, str], Iterable[T]], extract: Callable[[str, Iterator[T]], Features]
) -> Worker:
    """It applies `extract` to a segment's id and the frames that `decode` gives for it."""

    def work(files: Mapping[str, Path], stop: Event) -> list[Outcome]:
        ((name, path),), about = files.items(), ""
        try:
            with Video(path) as video, closing(_until(stop, decode, video, name)) as frames:
                about = f"{name}, of "
                return [(name, extract(name, frames))]
        except InputError as error:
            return [(name, InputError(f"{about}{error}"))]
        except InterruptedError:
            return []

    return work


def _until(
    stop: Event, decode: Callable[[Video, str], Iterable[T]], video: Video, name: str
) -> Generator[T]:
    for frame in decode(video, name):
        if stop.is_set():
            raise InterruptedError
        yield frame
