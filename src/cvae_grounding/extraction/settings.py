"""All that determines an extractor's features."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self, get_args

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import check_fps, check_regions
from cvae_grounding.io.videos import FrameRule
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

# Raise this if the same settings ever come to give other features.
_VERSION = 1
_LARGEST_SIZE = 2048
_BEFORE_CNN = "; grid and global features from "  # in a provenance

Precision = Literal["auto", "fp32", "bf16", "int8"]

DEFAULT_APPEARANCE = "google/siglip-base-patch16-224"


@dataclass(frozen=True, kw_only=True)
class ExtractorSettings:
    """How features are extracted. A store records them, and so does a checkpoint trained on it.

    Attributes:
        detector: An OWL-ViT model: its name on the Hugging Face hub, or a folder.
        size: The side in pixels of the square to which the detector squashes a picture.
        regions: The most boxes kept of a picture or frame.
        names: Boxes are ranked by their best score over these.
        cnn: A timm model, by name or folder, that gives the grid and global features.
        video: Make the features of segments. A picture is then a segment of one frame.
        frames: The rule that chooses a segment's frames.
        precision: The type in which the networks' trunks compute. `auto` is the fastest that the
            device has.
        appearance: A SigLIP model, by name or folder, that says what each region looks like.
        fps: The frames to take of each second of video, in place of the rule `frames`.
    """

    detector: str = "google/owlvit-base-patch32"
    size: int = 512
    regions: int = 32
    names: tuple[str, ...] = EVERYDAY_NOUNS
    cnn: str | None = None
    video: bool = False
    frames: FrameRule = "activitynet"
    precision: Precision = "auto"
    appearance: str | None = None
    fps: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.names, str):
            raise InputError(f"names: {self.names!r} is one string. Give a list of words.")
        object.__setattr__(self, "names", tuple(self.names))
        if not 1 <= self.size <= _LARGEST_SIZE:
            raise InputError(f"size: {self.size} pixels. Choose between 1 and {_LARGEST_SIZE}.")
        if self.regions < 1 or not self.names:
            raise InputError("regions, names: at least one of each is needed.")
        check_regions(self.regions, "regions")
        check_fps(self.fps)
        for name, choices in (("frames", get_args(FrameRule)), ("precision", get_args(Precision))):
            if getattr(self, name) not in choices:
                raise InputError(f"{name}: {getattr(self, name)!r} is not one of {choices}.")

    @property
    def provenance(self) -> str:
        """The settings that must match for any model to work.

        Ranking and precision need not, and appearance only for a model that reads it.
        """
        detector = f"{short_name(self.detector)}, {self.size} px, class embeddings"
        return with_cnn(detector, self.cnn) if self.cnn else detector

    def differences(self, other: Self) -> list[str]:
        """The names of the settings in which the two differ."""
        return [name for name, value in vars(self).items() if value != getattr(other, name)]

    def to_json(self) -> str:
        values = {"version": _VERSION, **asdict(self)}
        if self.fps is None:  # so that shards made with and without this setting can be joined
            del values["fps"]
        return json.dumps(values)

    @classmethod
    def from_json(cls, text: str) -> Self:
        if not text:
            raise InputError(
                "The features were not made by `cvae-ground extract`, so more like them cannot be "
                "made here. Give a feature store made as they were."
            )
        try:
            values = json.loads(text)
            if (version := values.pop("version")) != _VERSION:
                raise ValueError(f"version {version}, but this release reads version {_VERSION}")
            return cls(**values)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"The recorded extractor cannot be rebuilt ({error}). Upgrade cvae-grounding."
            ) from None


def located(model: str) -> str:
    """A folder by its full path, so that `predict` finds it from anywhere; a hub name as it is."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def short_name(model: str) -> str:
    """A hub name as it is; of a folder, the last part, which stays the same on another machine."""
    return Path(model).name if Path(model).is_absolute() else model


def appearance_model(extractor: str) -> str | None:
    """The short name of the one that an extractor's JSON records, if it can be read."""
    try:
        model = ExtractorSettings.from_json(extractor).appearance
    except InputError:
        return None
    return model and short_name(model)


def with_cnn(provenance: str, cnn: str) -> str:
    """A provenance that names `cnn`, in place of any earlier one."""
    return provenance.partition(_BEFORE_CNN)[0] + _BEFORE_CNN + short_name(cnn)


def names_cnn(provenance: str) -> bool:
    return _BEFORE_CNN in provenance
