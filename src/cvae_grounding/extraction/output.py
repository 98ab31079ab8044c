"""The store that a job writes: whether it may be replaced, and what of it can be kept."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.extraction.settings import ExtractorSettings, names_cnn
from cvae_grounding.extraction.shards import Shard
from cvae_grounding.features.store import FeatureStore, read_origin

log = logging.getLogger(__name__)


def replaceable(output: Path, shard: Shard | None = None) -> FeatureStore | None:
    """The store that is there now, if any. Only one that `extract` wrote may be replaced."""
    if not output.exists() or (output.is_file() and not output.stat().st_size):
        return None
    try:
        store = FeatureStore(output)
    except InputError:
        raise InputError(
            f"{output}: exists and is not a feature store, or is damaged. Name a new .h5 file."
        ) from None
    layout, origin = store.layout, read_origin(store)
    if not (layout.extractor or origin.stamps or names_cnn(layout.provenance)):
        raise InputError(
            f"{output}: holds features that `cvae-ground extract` did not write "
            f"({layout.provenance!r}). Name a new .h5 file."
        )
    if shard is not None and origin.shard != str(shard):
        held = f"shard {origin.shard}" if origin.shard else "a whole store"
        raise InputError(
            f"{output}: is {held}, which shard {shard} would replace. Give each shard an --output "
            "of its own."
        )
    return store


def reusable(earlier: FeatureStore, settings: ExtractorSettings, any_names: bool) -> bool:
    """Whether it was made with these settings. If not, this says why all is done again.

    Args:
        any_names: Let the names differ by which boxes are ranked, as they do when captions grow.
    """
    try:
        before = ExtractorSettings.from_json(earlier.layout.extractor)
    except InputError:
        reason = "its settings cannot be read"
    else:
        changed = settings.differences(
            replace(before, names=settings.names) if any_names else before
        )
        if not read_origin(earlier).stamps:
            reason = "it has no record of the files that it was made from"
        elif changed:
            options = ["classes" if name == "names" else name for name in changed]
            reason = f"it differs in {listed(options)}"
        else:
            return True
    log.info(f"{earlier.path}: all files are extracted again, as {reason}.")
    return False


def file_stamps(files: Mapping[str, Path]) -> dict[str, str]:
    """By id, a text that changes whenever the sample's file does."""
    by_path = {path: file_stamp(path) for path in set(files.values())}
    return {sample_id: by_path[path] for sample_id, path in files.items()}


def file_stamp(path: Path) -> str:
    """A copy over a file may keep its size and time of writing, but not its ctime."""
    try:
        status = path.stat()
    except OSError:  # reading it will say why
        return "unreadable;"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns};"
