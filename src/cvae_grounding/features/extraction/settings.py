"""All that determines an extractor's features."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.videos import FrameRule
from cvae_grounding.core.limits import check_fps, check_regions
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

# Raise this if the same settings ever come to give other features.
_VERSION = 2
_LARGEST_SIZE = 2048
_BEFORE_CNN = "; grid and global features from "  # in a provenance

Precision = Literal["auto", "fp32", "bf16", "int8"]
BoxBias = Literal["corrected", "plain"]

DETECTOR, DETECTOR_KINDS = "an OWL-ViT or OWLv2 detector", ("owlvit", "owlv2")
DEFAULT_DETECTOR = "google/owlvit-base-patch32"
DEFAULT_APPEARANCE = "google/siglip-base-patch16-224"
DEFAULT_SEGMENTER = "facebook/sam-vit-base"
DEFAULT_LANGUAGE_MODEL = "distilbert/distilgpt2"
FEW_REGIONS = 32
"""Unless `regions` is set: those of a picture that the captioner attends to, and of a frame."""

_TRAINED_SIZE = 768  # of the default detector
PINNED = {
    DEFAULT_DETECTOR: "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    DEFAULT_APPEARANCE: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    DEFAULT_SEGMENTER: "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
    DEFAULT_LANGUAGE_MODEL: "2290a62682d06624634c1f46a6ad5be0f47f38aa",
}


@dataclass(frozen=True, kw_only=True)
class ExtractorSettings:
    """How features are extracted. A store records them, and so does a checkpoint trained on it.

    Attributes:
        detector: An OWL-ViT or OWLv2: its name on the Hugging Face hub, or a folder.
        size: The side in pixels of the detector's square input. The default is 768, and for an
            OWLv2 the size that it was trained at.
        regions: The most boxes kept of a picture or frame. The default is all of a picture's, and
            32 of a frame's.
        names: Boxes are ranked by their best score over these.
        cnn: A timm model, by name or folder, that gives the grid and global features.
        video: Make the features of segments. A picture is then a segment of one frame.
        frames: The rule that chooses a segment's frames.
        precision: The type in which the networks' trunks compute. `auto` is the fastest that the
            device has.
        appearance: A SigLIP model, by name or folder, that says what each region looks like.
        fps: The frames to take of each second of video, in place of the rule `frames`.
        box_bias: `corrected` keeps boxes tight at other sizes than the detector was trained at.
            `plain` leaves them as transformers gives them.
        revisions: By a model's name, the commit to take from the hub. The default models are
            pinned.
    """

    detector: str = DEFAULT_DETECTOR
    size: int = None  # type: ignore[assignment]  # None only until `__post_init__`
    regions: int | None = None
    names: tuple[str, ...] = EVERYDAY_NOUNS
    cnn: str | None = None
    video: bool = False
    frames: FrameRule = "auto"
    precision: Precision = "auto"
    appearance: str | None = None
    fps: float | None = None
    box_bias: BoxBias = "corrected"
    revisions: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if isinstance(self.names, str):
            raise InputError(f"names: {self.names!r} is one string. Give a list of words.")
        object.__setattr__(self, "names", tuple(self.names))
        if self.size is None:
            object.__setattr__(self, "size", _default_size(self.detector))
        if not 1 <= self.size <= _LARGEST_SIZE:
            raise InputError(f"size: {self.size} pixels. Choose between 1 and {_LARGEST_SIZE}.")
        if self.best_regions < 1 or not self.names:
            raise InputError("regions, names: at least one of each is needed.")
        check_regions(self.best_regions, "regions")
        check_fps(self.fps)
        for name, kind in (("frames", FrameRule), ("precision", Precision), ("box_bias", BoxBias)):
            choices = get_args(kind)
            if getattr(self, name) not in choices:
                raise InputError(f"{name}: {getattr(self, name)!r} is not one of {choices}.")
        known, used = PINNED | dict(self.revisions), (self.detector, self.appearance)
        object.__setattr__(self, "revisions", {n: known[n] for n in known if n in used})

    @property
    def best_regions(self) -> int:
        """How many regions of a picture lead its others, and how many a frame keeps."""
        return FEW_REGIONS if self.regions is None else self.regions

    @property
    def keeps_all(self) -> bool:
        return self.regions is None and not self.video

    @property
    def provenance(self) -> str:
        """The settings that must match for any model to work.

        Ranking and precision need not, and appearance only for a model that reads it.
        """
        detector = f"{_short_name(self.detector)}, {self.size} px, class embeddings"
        if self._corrects_boxes:
            detector += ", corrected boxes"
        return with_cnn(detector, self.cnn) if self.cnn else detector

    @property
    def _corrects_boxes(self) -> bool:
        """At the size that the detector was trained at, there is nothing to correct."""
        is_default = Path(self.detector).name == Path(DEFAULT_DETECTOR).name
        return self.box_bias == "corrected" and not (is_default and self.size == _TRAINED_SIZE)

    def with_full_paths(self) -> Self:
        """With models' folders by their full paths, so that `predict` finds them from anywhere."""
        return self._with_models(lambda m: str(Path(m).resolve()) if Path(m).is_dir() else m)

    def conflicts(self, other: Self) -> list[str]:
        """The differences that keep two from sharing a store, such as `--size 512, not 768`.

        Ranking, precision and the places of the models' folders may differ.
        """
        ours, theirs = self._must_match(), other._must_match()
        return [
            f"{name} {value}, not {theirs[name]}"
            for name, value in ours.items()
            if value != theirs[name]
        ]

    def _must_match(self) -> dict[str, Any]:
        values = asdict(self._with_models(_short_name))
        values["box_bias"] = "corrected" if self._corrects_boxes else "plain"
        values["regions"] = "all" if self.keeps_all else self.best_regions
        if not self.video or self.fps:  # the rule is then unused
            values["frames"] = None
        for name in ("names", "precision"):
            del values[name]
        return {n if n in ("video", "revisions") else f"--{n}": v for n, v in values.items()}

    def _with_models(self, rename: Callable[[str], str]) -> Self:
        return replace(
            self,
            detector=rename(self.detector),
            cnn=self.cnn and rename(self.cnn),
            appearance=self.appearance and rename(self.appearance),
        )

    def to_json(self) -> str:
        return json.dumps({"version": _VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> Self:
        if not text:
            raise InputError(
                "The features were not made by `cvae-ground extract`, so more like them cannot be "
                "made here. Give a feature store made as they were."
            )
        try:
            values = json.loads(text)
            if (version := values.pop("version")) == 1:
                values["box_bias"] = "plain"
            elif version != _VERSION:
                raise ValueError(f"version {version}, but this release reads version {_VERSION}")
            return cls(**values)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"The recorded extractor cannot be rebuilt ({error}). Upgrade cvae-grounding."
            ) from None


def _default_size(detector: str) -> int:
    if detector != DEFAULT_DETECTOR:
        with suppress(ImportError, OSError, ValueError):  # loading the detector will say why
            from cvae_grounding.features.extraction.pretrained import Pretrained  # and torch

            config = Pretrained(detector, None, "owlv2").config.get("vision_config") or {}
            return int(config.get("image_size", _TRAINED_SIZE))
    return _TRAINED_SIZE


def _short_name(model: str) -> str:
    """A hub name as it is; of a folder, the last part, which stays the same on another machine."""
    return Path(model).name if Path(model).is_absolute() else model


def appearance_model(extractor: str) -> str | None:
    """The short name of the appearance model in an extractor's JSON, if it has one."""
    try:
        model = ExtractorSettings.from_json(extractor).appearance
    except InputError:
        return None
    return model and _short_name(model)


def attended_regions(extractor: str) -> int | None:
    """How many of a picture's first regions a captioner reads, by an extractor's JSON; or all."""
    try:
        return ExtractorSettings.from_json(extractor).best_regions
    except InputError:
        return None


def with_cnn(provenance: str, cnn: str) -> str:
    """A provenance that names `cnn`, in place of any earlier one."""
    return without_cnn(provenance) + _BEFORE_CNN + _short_name(cnn)


def without_cnn(provenance: str) -> str:
    return provenance.partition(_BEFORE_CNN)[0]
