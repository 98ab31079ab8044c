"""The last two layers of the detector that made GVD's region features."""

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_lines
from cvae_grounding.core.io.pickles import read_pickle
from cvae_grounding.features.gvd.download import Download
from cvae_grounding.features.sample import BACKGROUND, Classifier

_FOLDER = "detectron_weights"


def read_detector(download: Download, region_width: int) -> Classifier | None:
    """fc7 and the classifier over Visual Genome's classes; None if the download has no weights."""
    if (folder := download.find(_FOLDER)) is None or not any(folder.glob("*.pkl")):
        return None
    names_path = download.require("vg_object_vocab.txt", "Copy it from GVD's `data` folder.")
    names = (BACKGROUND, *read_lines(names_path))

    def read(name: str, *shape: int | None) -> np.ndarray:
        path = folder / f"{name}.pkl"
        with expecting(path, "an array of the detector's weights"):
            array = np.asarray(read_pickle(path), np.float32)
            wanted = tuple(len(array) if length is None else length for length in shape)
            if not np.isfinite(array).all():
                raise ValueError("it holds NaN or infinity")
        if array.shape != wanted:
            raise InputError(
                f"{path}: has shape {array.shape}, where the features and {names_path} call for "
                f"{wanted}. Take all of them from one download."
            )
        return array

    fc7_weight = read("fc7_w", None, region_width)
    hidden = len(fc7_weight)
    return Classifier(
        names,
        read("cls_score_w", len(names), hidden),
        read("cls_score_b", len(names)),
        fc7=(fc7_weight, read("fc7_b", hidden)),
    )
