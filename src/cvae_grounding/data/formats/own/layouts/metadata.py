"""Hugging Face's image and video folders, where a metadata file names the files around it."""

import os
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.layouts.file import read_file
from cvae_grounding.data.formats.own.names import SPLITS, FieldNames, split_among
from cvae_grounding.data.formats.own.records import Notices, Reading

METADATA_NAMES = ("metadata.jsonl", "metadata.csv")


def read_metadata(
    root: Path, files: list[Path], names: FieldNames, matcher: IdMatcher, notices: Notices
) -> list[Reading]:
    """Those of the metadata files in `root` that have captions. Folders give the splits."""
    parts: dict[Path, Reading] = {}
    splits: list[str | None] = []
    for path in (path for path in files if path.name.lower() in METADATA_NAMES):
        part = read_file(path, names, matcher, notices)
        if not names.any_means("caption", part.field_names()):
            notices.add("Left out, metadata without captions", str(path))
            continue
        if (other := parts.setdefault(path.parent, part)) is not part:
            raise InputError(f"{path}: is about the same folder as {other.path}. Keep one of them.")
        in_its_folder(part, root, matcher)
        within = path.parent.relative_to(root)
        splits += (split_among(within / str(r.fields.get("file_name"))) for r in part.records)
    records = [record for part in parts.values() for record in part.records]
    if len(set(splits) - {None}) > 1:  # a lone `train` would leave nothing to validate on
        for record, split in zip(records, splits, strict=True):
            if not names.any_means("split", record.fields):
                record.fields["split"] = split
    return list(parts.values())


def in_its_folder(reading: Reading, root: Path, matcher: IdMatcher) -> None:
    """Put before each name the folders that tell it from its namesakes in other folders."""
    folder = Path(os.path.normpath(reading.path.parent.absolute()))
    tails = ["/".join(folder.parts[at:]) for at in range(1, len(folder.parts))]
    prefix = next((tail for tail in tails if tail in matcher.folders), "")
    prefix = max(prefix, "/".join(reading.path.parent.relative_to(root).parts), key=len)
    has_pictures = any(path.suffix.lower() in PICTURE_SUFFIXES for path in folder.iterdir())
    if not prefix and (has_pictures or folder.name.lower() in SPLITS):
        prefix = folder.name
    reading.records = [record._replace(folder=prefix) for record in reading.records]
