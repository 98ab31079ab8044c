"""What `predict` is given: pictures, videos and stored samples, and the captions of each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.io.folders import Listing
from cvae_grounding.core.io.outputs import EARLIER, UNFINISHED
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES
from cvae_grounding.core.samples import Sentence
from cvae_grounding.core.segments import Span
from cvae_grounding.data.formats.own import agreement
from cvae_grounding.data.formats.own.album import Album
from cvae_grounding.data.formats.own.ids import has_suffix
from cvae_grounding.data.formats.own.samples import read_captions
from cvae_grounding.data.formats.own.summary import report_captions
from cvae_grounding.features.sample import Features
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.grounding.grounder import Grounder
from cvae_grounding.outputs.result import SampleInfo

OVERLAYS = "overlays"
"""The folder of the output that has the pictures with their boxes."""

_MEDIA = PICTURE_SUFFIXES | VIDEO_SUFFIXES


@dataclass
class Input:
    """A picture or video file, or one sample of the store at `path`.

    Attributes:
        span: The part of a video that the captions are about. The default is all of it.
        captions: By the number of its line in the output. For None, the model writes one.
    """

    sample: SampleInfo
    path: Path
    store: FeatureStore | None = None
    span: Span | None = None
    captions: dict[int, Sentence | None] = field(default_factory=dict)

    @property
    def is_video(self) -> bool:
        return self.store.layout.video if self.store else self.path.suffix.lower() in VIDEO_SUFFIXES

    @property
    def file(self) -> Path | None:
        """The picture or video; of a stored sample, the one that it was made from."""
        return self.store.origin.file(self.sample.id) if self.store else self.path

    def read(self, album: Album) -> tuple[Path | Features, Path | list[Path] | None]:
        """What to ground in and, if that is features, what to draw on."""
        if self.store is None:
            return self.path, None
        features = self.store.read(self.sample.id)
        return features, album.find(self.sample.id, features.frame_count)


def is_store(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5") and not path.is_dir()


def inputs_at(path: Path, model: Grounder, output: Path) -> list[Input]:
    """Those in a store, folder or file, without the overlays of earlier runs in `output`."""
    if is_store(path):
        store = model.open_store(path)
        return [Input(SampleInfo(name, str(path)), path, store) for name in store.ids]
    listing = Listing(path)
    found = listing.find(_MEDIA)
    files = {name: file for name, file in found.items() if not _is_overlay(file, output)}
    if not files:
        cause = "holds no picture or video" if path.is_dir() else "not a picture or video"
        raise InputError(
            f"{path}: {'overlays go here' if found else cause}. Name files such as .jpg or "
            ".mp4, their folder, or a store (.h5), outside the output's overlays/."
        )
    listing.report_passed_over(_MEDIA)
    return [Input(SampleInfo(name, str(file)), file) for name, file in files.items()]


def match_captions(
    inputs: Sequence[Input], path: Path, fields: str | None
) -> tuple[list[Input], list[Input]]:
    """The inputs that a captions file names, and stand-ins for the names that match no input."""
    by_id = defaultdict(list)
    for item in inputs:
        by_id[item.sample.id].append(item)
    stills = by_id.keys() - {item.sample.id for item in inputs if item.is_video}
    file = read_captions(path, by_id.keys(), len(stills) < len(by_id), fields, stills)
    report_captions(file, splits=False)
    agreement.require_same_folders(
        file.source, lambda name: by_id[name][0].file if name in by_id else None, file.row_ids
    )
    matched, unmatched, number = dict[str, Input](), dict[str, Input](), 0
    for row, sample_id in zip(file.source.rows, file.row_ids, strict=True):
        # A store has each segment under its own id, while a video file holds them all.
        items = by_id.get(sample_id) or by_id.get(file.source.found[row.name] or "", [])
        if row.span:  # and not its thumbnail
            items = [item for item in items if item.is_video] or items
        if len({item.path.resolve() for item in items}) > 1:
            raise InputError(
                f"{row.record.where}: {row.name!r} could mean {items[0].path} or {items[1].path}. "
                "Give only one of them, or the folder that holds both."
            )
        item = items[0] if items else Input(SampleInfo(sample_id), path)
        if item.store and row.span:
            agreement.require_same_times(item.store, item.sample.id, row.span, row.record.where)
        sample = item.sample._replace(
            id=sample_id if row.span and item.is_video else item.sample.id,
            picture=row.name if item.store and has_suffix(row.name) else None,
            coco_id=file.coco_ids.get(sample_id),
            split=file.splits.get(sample_id),
        )
        item = replace(item, sample=sample, span=row.span, captions={})
        sentences = {sentence.text: sentence for sentence in row.sentences}
        for text in row.texts:  # even one without a word, which training leaves out
            item = (matched if items else unmatched).setdefault(sample.id, item)
            item.captions[number] = sentences.get(text, Sentence((), text=text))
            number += 1
    if not matched:
        raise InputError(
            f"{path}: none of its names ({listed(file.source.found, 3)}) is among the inputs "
            f"({listed(by_id, 3)}). Check both."
        )
    return list(matched.values()), list(unmatched.values())


def require_same_pictures(inputs: Sequence[Input], album: Album) -> None:
    """Refuse a stored sample whose picture, in the album or else in its old place, has changed."""
    ids = defaultdict(list)
    for item in inputs:
        if item.store is not None:
            ids[item.store].append(item.sample.id)
    for store, names in ids.items():
        if album.folder is None:
            agreement.require_current(store, names)
        else:
            found = {name: album.find(name, store.frame_count(name)) for name in names}
            agreement.require_same_files(
                store, {n: f for n, f in found.items() if isinstance(f, Path)}
            )


def _is_overlay(file: Path, output: Path) -> bool:
    file, output = file.resolve(), output.resolve()
    if file.parent.name != OVERLAYS or not file.is_relative_to(output):
        return False
    return file.relative_to(output).parts[0].startswith((OVERLAYS, EARLIER, UNFINISHED))
