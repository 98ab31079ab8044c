"""A trained model, for one picture or video at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from cvae_grounding.core.batch import Batch
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import check_caption, check_picture, check_regions
from cvae_grounding.core.samples import Sentence
from cvae_grounding.data.collate import collate_captions, collate_features
from cvae_grounding.extraction.extractor import Extractor
from cvae_grounding.extraction.runtime import Runtime
from cvae_grounding.features.sample import Features, require_finite
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.io.files import require_file
from cvae_grounding.io.pictures import open_picture, to_rgb
from cvae_grounding.io.videos import VIDEO_SUFFIXES, Video, middles
from cvae_grounding.placing.sentences import with_class_words
from cvae_grounding.plotting.frames import Frames, Moment, Still
from cvae_grounding.predict.result import Result
from cvae_grounding.text.english import tokenize
from cvae_grounding.training.checkpoint import saved_config
from cvae_grounding.training.explaining import explain
from cvae_grounding.training.module import GroundingModule

Media = str | Path | Image.Image
"""A picture or video file, or a picture in memory."""


def load(checkpoint: str | Path, device: str | None = None, **options: Any) -> "Grounder":
    """The model in a checkpoint.

    Args:
        device: A torch device. The default is the GPU if there is one.
        options: These replace saved arguments of `GroundingModule`, such as `grounding`.
    """
    path = Path(checkpoint).expanduser()
    module = GroundingModule.load_from_checkpoint(path, Runtime(device, "fp32").device, **options)
    return Grounder(module, saved_config(path)["data"]["init_args"].get("min_score"))


class Grounder:
    """Grounds sentences and writes captions. `load` makes one from a checkpoint.

    Args:
        module: A trained module. It stays on its device, and in its mode.
        min_score: Drop regions whose detector score is this or less. The default is that of the
            data module that `module` was last run with.
    """

    def __init__(self, module: GroundingModule, min_score: float | None = None) -> None:
        if module.schema is None:
            raise InputError("The module is not trained. Fit it, or `load` a checkpoint.")
        if min_score is None:
            with suppress(RuntimeError, InputError):  # it has no trainer, or that has no data
                min_score = module.data.min_score
        self.module = module
        self.min_score = min_score
        self._schema = module.schema

    @property
    def classes(self) -> tuple[str, ...]:
        """The nouns that get boxes, in the singular or the plural."""
        return self._schema.vocabulary.classes

    def ground(
        self,
        source: Media | Features,
        sentence: str,
        picture: Media | Sequence[Media] | None = None,
    ) -> Result:
        """Find the box of each word of `sentence` that names a class.

        Args:
            source: A picture or video, or its features.
            picture: What to draw on if `source` is features: the picture, the video or its frames.
        """
        return self._run(source, self._parse(sentence), picture)

    def caption(
        self, source: Media | Features, picture: Media | Sequence[Media] | None = None
    ) -> Result:
        """Write a caption and ground it. The arguments are those of `ground`."""
        return self._run(source, None, picture)

    def open_store(self, path: str | Path) -> FeatureStore:
        """A feature store, refused if it does not fit, and warned of if it was made another way."""
        store = FeatureStore(path)
        self._schema.check(store.layout, store.path)
        return store

    def require(self, sentence: str | None = None, media: bool = False) -> None:
        """Fail now if `sentence` cannot be grounded or, with `media`, if no picture can be read."""
        if sentence is not None:
            self._parse(sentence)
        if media:
            _ = self._extractor

    def _parse(self, text: str) -> Sentence:
        tokens = tokenize(text)
        check_caption(tokens, "The sentence")
        sentence = with_class_words(tokens, self._schema.vocabulary)
        if not sentence.mentions:
            known = ", ".join(self.classes[:12]) + (", ..." if len(self.classes) > 12 else "")
            raise InputError(
                f"{text[:100]!r} has no word that this model can ground. Use one of its "
                f"{len(self.classes):,} classes: {known}"
            )
        return sentence

    @cached_property
    def _extractor(self) -> Extractor:
        layout = self._schema.layout
        if not layout.extractor:
            raise InputError(
                f"This model cannot read pictures or videos, as its features ({layout.provenance}) "
                "were not made by `cvae-ground extract`. Give it a feature store made the same "
                "way: docs/predict.md shows how."
            )
        extractor = Extractor.from_json(layout.extractor, str(self.module.device))
        self._schema.check(extractor.layout, extractor.settings.detector)
        return extractor

    def _run(
        self,
        source: Media | Features,
        sentence: Sentence | None,
        picture: Media | Sequence[Media] | None,
    ) -> Result:
        if isinstance(source, Features):
            features, stills = self._checked(source), _stills(picture, source)
        elif picture is None:
            features, stills = self._extract(_media(source))
        else:
            raise InputError("`picture` goes only with features. Leave it out.")
        batch = Batch(
            ids=("",),
            visual=collate_features([features.confident(self.min_score)], self._schema.layout),
            captions=collate_captions(
                [[sentence.tokens] if sentence else []], self._schema.vocabulary
            ),
        )
        (found,) = explain(self.module, batch, [sentence] if sentence else None, [Frames(stills)])
        return Result(**vars(found))

    def _extract(self, media: Path | Image.Image) -> tuple[Features, Sequence[Still]]:
        if isinstance(media, Path) and media.suffix.lower() in VIDEO_SUFFIXES:
            with Video(media) as video:
                times = self._extractor.frame_times(video, (0, video.duration))
                features = self._extractor.frames(video.frames(times), position=(0, 1, 0, 1))
            return features, [Moment(media, time) for time in times]
        image = open_picture(media) if isinstance(media, Path) else media
        return self._extractor.pictures([image])[0], [media]

    def _checked(self, features: Features) -> Features:
        def width(values: np.ndarray | None) -> int:
            return 0 if values is None else values.shape[-1]

        found = replace(
            self._schema.layout,
            region_width=width(features.regions),
            global_width=width(features.global_feature),
            grid_width=width(features.grid),
            positions=features.position is not None,
        )
        self._schema.check(found, "The sample")
        check_regions(len(features.regions), "The sample")
        if features.boxes.shape != (len(features.regions), 4):
            raise InputError(
                f"The sample: has {len(features.regions)} regions, but boxes of shape "
                f"{features.boxes.shape}. Give each region its x1, y1, x2, y2."
            )
        return require_finite(features, Path("The features"), "the sample")


def _media(media: Media) -> Path | Image.Image:
    if isinstance(media, Image.Image):
        check_picture(media.size, "The picture")
        return to_rgb(ImageOps.exif_transpose(media))
    if not isinstance(media, str | Path):
        raise InputError(
            f"A {type(media).__name__} is not a picture. Give a path, a PIL image or `Features`."
        )
    return require_file(Path(media).expanduser()).absolute()


def _stills(picture: Media | Sequence[Media] | None, features: Features) -> Sequence[Still]:
    if picture is None:
        return ()
    if isinstance(picture, Sequence) and not isinstance(picture, str):
        return list(map(_media, picture))
    media = _media(picture)
    if isinstance(media, Image.Image) or media.suffix.lower() not in VIDEO_SUFFIXES:
        return [media]
    start, end = (0, 1) if features.position is None else features.position[2:].tolist()
    with Video(media) as video:
        span = start * video.duration, end * video.duration
    return [Moment(media, time) for time in middles(span, features.frame_count)]
