"""What `cvae-ground extract` takes from the user's captions, segments and list of classes."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.data.formats.own.agreement import require_same_folders
from cvae_grounding.data.formats.own.classes import frequent_nouns, language_of, read_classes
from cvae_grounding.data.formats.own.samples import SegmentsFile, read_captions, read_segments
from cvae_grounding.data.formats.own.summary import report_captions, report_segments
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Annotations:
    """The command's options of these names. Reading a file says what was read."""

    classes: Path | None = None
    captions: Path | None = None
    segments: Path | None = None
    fields: str | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.classes, self.captions, self.segments) if path is not None]

    def read_segments(self, videos: Mapping[str, Path], source: Path) -> SegmentsFile | None:
        """The segments of the `videos` in `source`: those of `segments`, or the captions' times."""
        if (path := self.segments or self.captions) is None:
            return None
        file = read_segments(path, videos, self.fields)
        if not any(file.spans.values()):
            if self.segments is None:
                return None
            raise InputError(
                f"{path}: no times were found in it. Name them with --fields start=FIELD,end=FIELD "
                "or, to extract each video whole, leave out --segments."
            )
        if path != self.captions:
            report_segments(file)
        if not file.videos:
            raise InputError(
                f"{source}: has none of the files in {path} ({listed(file.spans)}). Check both."
            )
        require_same_folders(file.source, videos.get)
        return file

    def read_classes(
        self, ids: Collection[str], video: bool, file_of: Callable[[str], Path | None]
    ) -> tuple[str, ...] | None:
        """The list of classes, or else the nouns of the training captions.

        `ids` are those of the samples, and `file_of` gives the picture or video of each.
        """
        if self.classes is not None:
            return read_classes(self.classes)
        if self.captions is None:
            return None
        report_captions(file := read_captions(self.captions, ids, video, self.fields))
        require_same_folders(file.source, file_of, file.row_ids)
        training = [sample for sample in file.samples if file.splits_in_use[sample.id] == "train"]
        if language_of((one for sample in training for one in sample.sentences), "en") == "en":
            with suppress(InputError):  # there is no noun
                return frequent_nouns(training, self.captions)
        log.info(
            f"{self.captions}: its training captions have no English nouns, which are all that the "
            "detector reads. So the classes are everyday nouns, and `fit` learns your own."
        )
        return EVERYDAY_NOUNS
