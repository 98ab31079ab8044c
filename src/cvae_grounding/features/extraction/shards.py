"""Splitting a collection over processes or machines, and joining their stores."""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cvae_grounding.core.errors import InputError, listed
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


def require_joinable(parts: Sequence[FeatureStore]) -> None:
    """Refuse stores that were made differently, that overlap, or among which a shard is missing."""
    holders: dict[str, FeatureStore] = {}
    for part in parts:
        if not part.layout.extractor:
            raise InputError(
                f"{part.path}: was not made by `cvae-ground extract`, so it cannot be told whether "
                "its features are like the others. Leave it out."
            )
        if conflicts := conflicts_between(part, parts[0]):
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
    shards = {Shard.parse(shard) for part in parts if (shard := part.origin.shard)}
    for total in {shard.total for shard in shards}:
        if missing := [str(Shard(n, total)) for n in range(total) if (n, total) not in shards]:
            raise InputError(
                f"{parts[0].path}: no part is shard {listed(missing)}, whose files would be "
                "missing. Extract every shard, and name them all."
            )


def join_classifiers(parts: Sequence[FeatureStore]) -> Classifier | None:
    """Every name that any part has. One detector gives a name the same row in all of them."""
    rows: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    for classifier in filter(None, (part.classifier() for part in parts)):
        layers = zip(classifier.weight, classifier.bias, strict=True)
        rows |= dict(zip(classifier.names, layers, strict=True))
    if not rows:
        return None
    weights, biases = zip(*rows.values(), strict=True)
    return Classifier(tuple(rows), np.stack(weights), np.stack(biases))


def conflicts_between(store: FeatureStore, other: FeatureStore) -> str:
    """The settings that keep their samples from sharing a store. Empty if there are none."""
    ours, theirs = (ExtractorSettings.from_json(own.layout.extractor) for own in (store, other))
    return "; ".join(ours.conflicts(theirs))
