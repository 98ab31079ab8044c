"""Writing a store so that nothing is lost: not the store that is there, nor unfinished work."""

import hashlib
import logging
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.io.folders import path_text
from cvae_grounding.core.io.stamps import stamp_of
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.features.extraction.settings import without_cnn
from cvae_grounding.features.origin import SampleOrigin
from cvae_grounding.features.sample import Classifier, Features
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.features.store_writer import Dtype, StoreWriter

log = logging.getLogger(__name__)

Outcomes = Generator[tuple[str, Features | InputError]]
"""Sample ids, each with its features or with the reason why it has none."""


class Job:
    """One run of `extract`, `join` or `pack`.

    Args:
        output: The store to write.
        overwrite: Whether the user allows what is there to be replaced.

    Attributes:
        earlier: The store that is at `output` now, unless it has no samples.
    """

    def __init__(self, output: Path, overwrite: bool = False) -> None:
        self.output, self.overwrite = output, overwrite
        self._stamp_at_start = stamp_of(output)
        self.earlier = _earlier_store(output)

    def refusal(self, cause: str) -> InputError:
        """The error for a job that would lose something of the earlier store."""
        return InputError(
            f"{self.output}: {cause}. Name another --output, or pass --overwrite to replace it."
        )

    def write(
        self,
        samples: Mapping[str, SampleOrigin],
        produce: Callable[[list[str]], Outcomes],
        layout: FeatureLayout,
        classifier: Classifier | None,
        inputs: object,
        dtype: Dtype = "float16",
        shard: str = "",
    ) -> str:
        """Write the store, and return a line that sums it up. Samples that fail are left out.

        Args:
            samples: All that the store is to hold, by id.
            produce: Makes the features of the ids that are still missing.
            inputs: An unfinished store is continued only if it was begun with the same.
        """
        job, failures = hashlib.sha256(ascii(inputs).encode()).hexdigest(), list[str]()
        has_origins = any(origin.stamp for origin in samples.values())
        with StoreWriter(
            self.output, layout.provenance, dtype, layout.extractor, job, shard, self.overwrite
        ) as writer:
            if stamp_of(self.output) != self._stamp_at_start:
                raise InputError(f"{self.output}: another command has just written it. Try again.")
            _drop_outdated(writer, samples)
            if done := len(writer.ids):
                log.info(f"Continuing {self.output}: {done:,} of {len(samples):,} are done.")
            missing = [name for name in samples if name not in writer.ids]
            try:
                with closing(produce(missing)) as outcomes:
                    for name, outcome in tqdm(outcomes, total=len(missing), unit="", miniters=1):
                        if isinstance(outcome, Features):
                            writer.add(name, outcome, samples[name] if has_origins else None)
                            continue
                        failures.append(str(outcome))
                        # A file that has become unreadable is no reason to lose its features.
                        if self.earlier and not self.overwrite and name in self.earlier.ids:
                            writer.add(name, self.earlier.read(name), self.earlier.origin.of(name))
            finally:
                for failure in dict.fromkeys(failures):
                    log.warning(f"Left out: {failure}")
            if writer.ids and classifier is not None:
                writer.add_classifier(classifier)
            elif shard and failures:  # an empty shard would pass for one that has no files
                raise InputError(f"{self.output}: there was no sample to write. Check the source.")
        left_out = f" Left out: {len(failures):,}, listed above." if failures else ""
        return f"Wrote {len(writer.ids):,} samples to {self.output}.{left_out}"


def lossless_dtype(*stores: FeatureStore) -> Dtype:
    """The type in which a copy keeps the stores' features exactly."""
    if all(store.has_steps for store in stores if store.ids):
        return "int8"
    firsts = [store.read(next(iter(store.ids))) for store in stores if store.ids]
    return "float16" if all(first.regions.dtype == np.float16 for first in firsts) else "float32"


def _earlier_store(output: Path) -> FeatureStore | None:
    """Anything at `output` that `extract` did not write is an error, even with `--overwrite`."""
    if not output.exists() or (output.is_file() and not output.stat().st_size):
        return None
    try:
        store = FeatureStore(output)
    except InputError:
        raise InputError(
            f"{output}: exists and is not a feature store, or is damaged. Name a new .h5 file."
        ) from None
    provenance = store.layout.provenance
    if not (store.layout.extractor or without_cnn(provenance) != provenance):
        raise InputError(
            f"{output}: holds features that `cvae-ground extract` did not write "
            f"({provenance!r}). Name a new .h5 file."
        )
    return store if store.ids else None


def _drop_outdated(writer: StoreWriter, samples: Mapping[str, SampleOrigin]) -> None:
    """Remove from an unfinished store the samples whose files have changed or gone."""
    outdated = set()
    for name, written in writer.origins().items():
        wanted = samples.get(name, SampleOrigin())
        wanted = wanted._replace(file=path_text(wanted.file))
        if written != wanted:
            outdated.add(name)
        if written.file and written.file != wanted.file and Path(written.file).exists():
            writer.require_overwrite()  # the file is still there, so another command wanted it
    if outdated:
        writer.remove(outdated)
        log.info(f"The files of {counted(len(outdated), 'finished sample')} have changed.")
