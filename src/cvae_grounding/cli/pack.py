"""`cvae-ground pack`: a GVD download to a feature store."""

import logging
from pathlib import Path
from typing import Literal

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.features.extraction.job import Job
from cvae_grounding.features.origin import SampleOrigin
from cvae_grounding.features.store_writer import Dtype

log = logging.getLogger(__name__)


def pack(
    dataset: Literal["flickr30k", "activitynet"],
    *,
    root: Path,
    output: Path | None = None,
    dtype: Dtype = "float16",
    skip_missing: bool = False,
) -> str:
    """Turn a GVD download into one feature store. After an interruption, run it again.

    Args:
        dataset: Which download it is.
        root: GVD's checkout, its data folder, or the dataset's folder in that.
        output: The store to make. The default is features.h5 in the dataset's folder.
        dtype: The type of the stored features.
        skip_missing: Leave out samples whose files are missing.
    """
    from cvae_grounding import ActivityNetDataModule, Flickr30kDataModule  # these import torch

    data = (Flickr30kDataModule if dataset == "flickr30k" else ActivityNetDataModule)(root)
    if not data.root.is_dir():
        raise InputError(f"{data.root}: no such folder. Name GVD's checkout with --root.")
    if (output := output or data.store_path).exists():
        raise InputError(f"{output}: exists already. Delete it, or name another with --output.")
    source = data.open_original_features()
    if missing := source.missing:
        cause = (
            f"{source.path.parent}: features or annotations are missing for {len(missing)} of the "
            f"{len(missing) + len(source.ids)} samples ({listed(missing)})."
        )
        if not skip_missing:
            raise InputError(f"{cause} Add them, or pass --skip_missing.")
        log.warning(f"{cause} They are skipped.")
    if (classifier := source.classifier()) is None:
        log.warning("No detectron_weights folder was found, so the store will have no classifier.")
    return Job(output, overwrite=True).write(
        dict.fromkeys(source.ids, SampleOrigin()),
        lambda ids: ((name, source.read(name)) for name in ids),
        source.layout,
        classifier,
        inputs=source.path.resolve(),
        dtype=dtype,
    )
