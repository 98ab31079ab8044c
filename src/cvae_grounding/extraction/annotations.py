"""What `cvae-ground extract` takes from the user's captions, segments and list of classes."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.segments import is_segment_id
from cvae_grounding.formats.own.classes import frequent_nouns, notice_language, read_classes
from cvae_grounding.formats.own.samples import SegmentsFile, read_captions, read_segments
from cvae_grounding.formats.own.summary import report_captions, report_segments
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

log = logging.getLogger(__name__)

_ANOTHER_LANGUAGE = (
    "The detector reads only English, so its classes are everyday English nouns. Your own are "
    "learnt by `fit --data.language {code}`."
)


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

    def read_segments(self, videos: Collection[str], source: Path) -> SegmentsFile | None:
        """The segments of `videos`, which are the ids of the files in `source`."""
        if self.segments is None:
            return None
        file = read_segments(self.segments, videos, self.fields)
        if self.segments != self.captions:
            report_segments(file)
        if not file.videos:
            raise InputError(
                f"{source}: has none of the files in {self.segments} ({listed(file.spans)}). "
                "Check both."
            )
        if not any(file.spans.values()):
            log.warning(
                f"{self.segments}: no times were found in it, so each video is one segment. If it "
                "has some, name them with --fields start=FIELD,end=FIELD."
            )
        return file

    def read_classes(self, ids: Collection[str], video: bool) -> tuple[str, ...] | None:
        """The list of classes, or else the captions' nouns. `ids` are those of the samples."""
        if self.classes is not None:
            return read_classes(self.classes)
        if self.captions is None:
            return None
        report_captions(file := read_captions(self.captions, ids, video, self.fields))
        is_cut = self.segments is not None or any(map(is_segment_id, ids))
        if video and not is_cut and any(sample.span for sample in file.samples):
            log.warning(
                f"{self.captions}: has times, but each video is extracted whole. To cut the videos "
                "at those times, give the file as --segments too."
            )
        sentences = (sentence for sample in file.samples for sentence in sample.sentences)
        if notice_language(sentences, "en", self.captions, _ANOTHER_LANGUAGE):
            return EVERYDAY_NOUNS
        try:
            return frequent_nouns(file.samples, self.captions)
        except InputError:
            log.warning(
                f"{self.captions}: no English noun was found in it, so the classes are everyday "
                "English nouns. To ground your own words, list them in --classes."
            )
            return EVERYDAY_NOUNS
