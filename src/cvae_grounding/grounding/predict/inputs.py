"""The pictures, videos and stored samples that `predict` is given."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.folders import Listing
from cvae_grounding.core.io.outputs import EARLIER, UNFINISHED
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES
from cvae_grounding.data.formats.own.agreement import require_current, require_same_files
from cvae_grounding.data.formats.own.album import Album
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.grounding.grounder import Grounder
from cvae_grounding.grounding.sources import Backdrop, Source

OVERLAYS = "overlays"
"""The folder of the output that has the pictures with their boxes."""

_MEDIA = PICTURE_SUFFIXES | VIDEO_SUFFIXES
_STORES = (".h5", ".hdf5")


class Input(NamedTuple):
    """A picture or video file, or one sample of the store at `path`.

    `facts` are what else is known of it, by their keys in `predictions.jsonl`.
    """

    id: str
    path: Path
    store: FeatureStore | None = None
    facts: Mapping[str, object] = {}

    @property
    def is_video(self) -> bool:
        return self.store.layout.video if self.store else self.path.suffix.lower() in VIDEO_SUFFIXES

    @property
    def file(self) -> Path | None:
        """The picture or video; of a stored sample, the one that it was made from."""
        return self.store.origin.file(self.id) if self.store else self.path

    def read(self, album: Album) -> tuple[Source, Backdrop]:
        """What to ground in, and what to draw on if that is features."""
        if self.store is None:
            return self.path, None
        features = self.store.read(self.id)
        return features, album.find(self.id, features.frame_count)


def is_store(path: Path) -> bool:
    return path.suffix.lower() in _STORES and not path.is_dir()


def inputs_at(path: Path, model: Grounder, output: Path) -> list[Input]:
    """Without the overlays that an earlier run has left in the folder `output`."""
    if is_store(path):
        store = model.open_store(path)
        return [Input(name, path, store) for name in store.ids]
    listing = Listing(path)
    files = listing.find(_MEDIA).items()
    inputs = [Input(name, file) for name, file in files if not _is_overlay(file, output)]
    if not inputs:
        cause = "holds no picture or video" if path.is_dir() else "not a picture or video"
        raise InputError(
            f"{path}: {'overlays go here' if files else cause}. Name files such as .jpg or "
            ".mp4, their folder, or a store (.h5), outside the output's overlays/."
        )
    listing.report_passed_over(_MEDIA)
    return inputs


def require_own_pictures(inputs: Iterable[Input], album: Album) -> None:
    """Refuse a stored sample whose picture, in the album or else in its old place, is another."""
    files: dict[FeatureStore, dict[str, Path]] = defaultdict(dict)
    for item in inputs:
        if item.store is not None and album.folder is None:
            require_current(item.store, [item.id])
        elif item.store is not None:
            found = album.find(item.id, item.store.frame_count(item.id))
            if isinstance(found, Path):
                files[item.store][item.id] = found
    for store, own in files.items():
        require_same_files(store, own)


def _is_overlay(file: Path, output: Path) -> bool:
    file, output = file.resolve(), output.resolve()
    if file.parent.name != OVERLAYS or not file.is_relative_to(output):
        return False
    return file.relative_to(output).parts[0].startswith((OVERLAYS, EARLIER, UNFINISHED))
