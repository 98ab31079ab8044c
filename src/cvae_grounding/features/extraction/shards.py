"""Splitting an extraction over processes or machines, and joining their stores."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from cvae_grounding.core.errors import InputError, counted, listed
from cvae_grounding.core.io.stamps import stamp_of
from cvae_grounding.features.extraction.job import Job, Outcomes, lossless_dtype
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.sample import Classifier
from cvae_grounding.features.store import FeatureStore


class Shard(NamedTuple):
    """One of `total` shares of the files. `number` counts from 0."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Shard N of N is shard 0, so a job array may count from 0 or from 1."""
        if match := re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text):
            number, total = map(int, match.groups())
            if total >= max(number, 1):
                return cls(number % total, total)
        raise InputError(f"--shard: {text!r} is not I/N with I from 0 to N. Write it as in 2/8.")

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    def holds(self, file_id: str) -> bool:
        """By the id alone, so that no file changes its shard when others are added."""
        return zlib.crc32(file_id.encode(errors="surrogatepass")) % self.total == self.number


def join(parts: list[Path], *, output: Path, overwrite: bool = False) -> str:
    """Join stores that `extract` made with the same options, such as its shards.

    Args:
        parts: The stores, which stay as they are.
        output: The store to write.
        overwrite: Replace a store that has other samples.
    """
    job, stores = Job(output, overwrite), [FeatureStore(path) for path in parts]
    holders = _holders(stores)
    _require_all_shards(stores)
    if not (stores := [store for store in stores if store.ids]):
        raise InputError(f"{parts[0]}: has no samples, and nor has any other part. Check them.")
    samples = {name: store.origin.of(name) for name, store in holders.items()}
    if job.earlier and not overwrite:
        joined = {(name, origin.to_text()) for name, origin in samples.items()}
        earlier = job.earlier.origin
        if lost := [n for n in job.earlier.ids if (n, earlier.of(n).to_text()) not in joined]:
            what = counted(len(lost), "sample")
            raise job.refusal(f"has {what} that no part has ({listed(lost)})")
        if conflicts := _conflicts(job.earlier, stores[0]):
            raise job.refusal(f"was made with {conflicts}")
    all_timed = all(store.timing(next(iter(store.ids))) for store in stores)

    def produce(ids: list[str]) -> Outcomes:
        for name in ids:
            features = holders[name].read(name)
            yield name, features if all_timed else replace(features, timing=None)

    inputs = [(store.path.resolve(), stamp_of(store.path)) for store in stores]
    classifier, dtype = _joint_classifier(stores), lossless_dtype(*stores)
    return job.write(samples, produce, stores[0].layout, classifier, inputs, dtype)


def _holders(parts: Sequence[FeatureStore]) -> dict[str, FeatureStore]:
    """By id, the part that holds it. Parts that overlap, or were not made alike, are refused."""
    holders: dict[str, FeatureStore] = {}
    for part in parts:
        if not part.layout.extractor:
            raise InputError(
                f"{part.path}: was not made by `cvae-ground extract`, so it cannot be told whether "
                "its features are like the others. Leave it out."
            )
        if conflicts := _conflicts(part, parts[0]):
            raise InputError(
                f"{part.path}: was made with {conflicts}, unlike {parts[0].path}. Extract all "
                "parts with the same options."
            )
        if twice := next((name for name in part.ids if name in holders), None):
            raise InputError(
                f"{part.path}: has the id {twice!r}, and so has {holders[twice].path}. Name each "
                "part once, and give all shards the same N."
            )
        holders |= dict.fromkeys(part.ids, part)
    return holders


def _require_all_shards(parts: Sequence[FeatureStore]) -> None:
    shards = {Shard.parse(part.origin.shard) for part in parts if part.origin.shard}
    for total in {shard.total for shard in shards}:
        if missing := [Shard(n, total) for n in range(total) if (n, total) not in shards]:
            raise InputError(
                f"{parts[0].path}: no part is shard {listed(missing)}, whose files would be "
                "missing. Extract every shard, and name them all."
            )


def _joint_classifier(parts: Sequence[FeatureStore]) -> Classifier | None:
    """Every class that any part has. One detector gives a class the same row in all of them."""
    rows: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    for layer in filter(None, (part.classifier() for part in parts)):
        rows |= {name: (layer.weight[n], layer.bias[n]) for n, name in enumerate(layer.names)}
    if not rows:
        return None
    weights, biases = zip(*rows.values(), strict=True)
    return Classifier(tuple(rows), np.stack(weights), np.stack(biases))


def _conflicts(store: FeatureStore, other: FeatureStore) -> str:
    """The settings that keep their samples from sharing a store. Empty if there are none."""
    first, second = (ExtractorSettings.from_json(s.layout.extractor) for s in (store, other))
    return "; ".join(first.conflicts(second))
