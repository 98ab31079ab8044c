"""The store that is at a job's output already: what stays of it, and when the job is refused."""

import logging
from collections import defaultdict
from pathlib import Path

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.io.stamps import may_be_same
from cvae_grounding.core.segments import video_of
from cvae_grounding.features.extraction.settings import ExtractorSettings, names_cnn
from cvae_grounding.features.origin import Origin
from cvae_grounding.features.store import FeatureStore

log = logging.getLogger(__name__)


def earlier_store(output: Path) -> FeatureStore | None:
    """The store that is there now, if any. Anything that `extract` did not write is an error."""
    if not output.exists() or (output.is_file() and not output.stat().st_size):
        return None
    try:
        store = FeatureStore(output)
    except InputError:
        raise InputError(
            f"{output}: exists and is not a feature store, or is damaged. Name a new .h5 file."
        ) from None
    layout = store.layout
    if not (layout.extractor or store.origin.stamps or names_cnn(layout.provenance)):
        raise InputError(
            f"{output}: holds features that `cvae-ground extract` did not write "
            f"({layout.provenance!r}). Name a new .h5 file."
        )
    return store if store.ids else None


def would_lose(earlier: FeatureStore, cause: str) -> InputError:
    return InputError(
        f"{earlier.path}: {cause}. Name another --output, or pass --overwrite to replace it."
    )


def samples_to_keep(
    earlier: FeatureStore,
    origin: Origin,
    settings: ExtractorSettings,
    same_ranking: bool,
    overwrite: bool,
) -> list[str]:
    """The ids to copy from the earlier store: all but those whose files or segments have changed.

    Args:
        origin: The samples that the job is to extract.
        same_ranking: Whether boxes must have been ranked by the same names.
        overwrite: Keep only samples of `origin`, and none if the settings differ.
    """
    if (obstacle := _obstacle(earlier, origin, settings, same_ranking, overwrite)) is not None:
        if not overwrite:
            raise would_lose(earlier, obstacle)
        log.info(f"{earlier.path}: {obstacle}. All files are extracted again.")
        return []
    before = earlier.origin
    if not overwrite:
        _require_same_files(earlier, origin)
        _require_same_segments(earlier, origin)
    same = [name for name in origin.stamps if _is_unchanged(name, before, origin)]
    names = set(map(video_of, origin.stamps)) if settings.video else origin.stamps
    others = [n for n in earlier.ids if (video_of(n) if settings.video else n) not in names]
    new = len(origin.stamps.keys() - earlier.ids)
    log.info(
        f"{earlier.path}: {new:,} new and {len(origin.stamps) - new - len(same):,} changed samples "
        f"to extract, {len(same):,} unchanged to keep, and {len(others):,} of other files to "
        f"{'drop' if overwrite else 'keep'}."
    )
    return same if overwrite else [*others, *same]


def _obstacle(
    earlier: FeatureStore,
    origin: Origin,
    settings: ExtractorSettings,
    same_ranking: bool,
    same_precision: bool,
) -> str | None:
    """Why new samples cannot stand beside those of the earlier store, if they cannot."""
    if origin.shard and earlier.origin.shard != origin.shard:
        held = f"shard {earlier.origin.shard}" if earlier.origin.shard else "a whole store"
        return f"is {held}, and each shard needs an --output of its own"
    lacks_times = earlier.layout.video and earlier.timing(next(iter(earlier.ids))) is None
    if not (earlier.layout.extractor and earlier.origin.stamps) or lacks_times:
        return "has no record of the files that it was made from"
    before = ExtractorSettings.from_json(earlier.layout.extractor)
    conflicts = before.conflicts(settings)
    if same_ranking and before.names != settings.names:
        conflicts.append("other --classes")
    if same_precision and before.precision != settings.precision:
        conflicts.append(f"--precision {before.precision}, not {settings.precision}")
    made_with = f"was made with {'; '.join(conflicts)}. Only the same options can add to it"
    return made_with if conflicts else None


def _is_unchanged(name: str, before: Origin, now: Origin) -> bool:
    if name not in before.stamps or before.stamps[name] == now.stamps[name]:
        return name in before.stamps
    if not (now.file_stamp(name) and Path(now.files[name]).exists()):
        return False
    # A stamp of settings version 1 begins with the file's size and its time of writing.
    status, segment = Path(now.files[name]).stat(), now.stamps[name].partition(";")[2]
    is_same_file = before.stamps[name].startswith(f"{status.st_size} {status.st_mtime_ns} ")
    return is_same_file and before.stamps[name].partition(";")[2] == segment


def _require_same_files(earlier: FeatureStore, origin: Origin) -> None:
    """A name that the store has must mean the same file: in the same place, or a copy of it."""
    before = earlier.origin
    for name in origin.stamps.keys() & earlier.ids:
        file, known = origin.file(name), before.file(name)
        stamp = before.file_stamp(name)
        if file != known and not (stamp and may_be_same(stamp, origin.file_stamp(name))):
            raise would_lose(
                earlier,
                f"its {name!r} is {known or 'another file'}, not {file}. For both in one store, "
                "extract the folder that holds both",
            )


def _require_same_segments(earlier: FeatureStore, origin: Origin) -> None:
    """A video that is extracted again must keep every segment that it has."""
    spans = defaultdict(set)
    for name in origin.stamps if earlier.layout.video else ():
        spans[video_of(name)].add(origin.span(name))
    if lost := [
        name
        for name in earlier.ids
        if video_of(name) in spans and earlier.origin.span(name) not in spans[video_of(name)]
    ]:
        raise would_lose(earlier, f"has segments that these times lack ({listed(lost, 3)})")
