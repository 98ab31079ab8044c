"""`Grounder` on a list of stored samples, beside one call for each."""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import cvae_grounding as cg

SAMPLES = 64
REPEATS = 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("store", type=Path)
    options = parser.parse_args()
    model = cg.load(options.checkpoint)
    store = model.open_store(options.store)
    samples = [store.read(name) for name in itertools.islice(store.ids, SAMPLES)]
    nouns = itertools.cycle(model.classes)
    sentences = [
        f"a {next(nouns)} is next to a {next(nouns)} in the {next(nouns)}" for _ in samples
    ]

    print(f"| {len(samples)} samples | One at a time, ms | As a list, ms | Speed-up |")
    print("|---|--:|--:|--:|")
    _compare("ground", model.ground, samples, sentences)
    _compare("caption", model.caption, samples)


def _compare(name: str, method: Callable[..., object], *arguments: list) -> None:
    """The two ways take turns, so that a change in the machine's load meets both."""
    ways = (lambda: list(map(method, *arguments)), lambda: method(*arguments))
    rounds = [list(map(_milliseconds, ways)) for _ in range(1 + REPEATS)][1:]  # after a warm-up
    singly, together = map(statistics.median, zip(*rounds, strict=True))
    print(f"| `{name}` | {singly:.0f} | {together:.0f} | {singly / together:.1f} |")


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


if __name__ == "__main__":
    main()
