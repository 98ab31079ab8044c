"""`cvae-ground pack`: a GVD download to a feature store."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from cvae_grounding.core.errors import InputError

log = logging.getLogger(__name__)


def main(args: Sequence[str]) -> None:
    options = _parser().parse_args(args)

    # These import torch, which `--help` should not wait for.
    from cvae_grounding.data.activitynet import ActivityNetDataModule
    from cvae_grounding.data.flickr30k import Flickr30kDataModule
    from cvae_grounding.features.store_writer import StoreWriter

    module = Flickr30kDataModule if options.dataset == "flickr30k" else ActivityNetDataModule
    data = module(options.root)
    if not data.root.is_dir():
        raise InputError(f"{data.root}: no such folder. Name GVD's checkout with --root.")
    output = options.output or data.store_path
    if output.is_file():
        raise InputError(f"{output}: exists already. Delete it, or name another with --output.")
    source = data.open_original_features()
    if missing := source.missing:
        cause = (
            f"{source.path.parent}: features or annotations are missing for {len(missing)} of the "
            f"{len(missing) + len(source.ids)} samples "
            f"({', '.join(missing[:20])}{', ...' if len(missing) > 20 else ''})."
        )
        if not options.skip_missing:
            raise InputError(f"{cause} Add them, or pass --skip_missing.")
        log.warning(f"{cause} They are skipped.")
    if (classifier := source.classifier()) is None:
        log.warning("No detectron_weights folder was found, so the store will have no classifier.")
    job = str(source.path.resolve())
    with StoreWriter(output, source.layout.provenance, options.dtype, job=job) as writer:
        if done := len(writer.ids):
            log.info(f"Continuing {output}: {done:,} samples are done.")
        left = [name for name in source.ids if name not in writer.ids]
        for name in tqdm(left, desc="Packing", total=done + len(left), initial=done, unit=""):
            writer.add(name, source.read(name))
        if classifier is not None:
            writer.add_classifier(classifier)
    print(f"Wrote {len(writer.ids):,} samples to {output}.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cvae-ground pack",
        description="Turn a GVD download into one feature store. If it is interrupted, the same "
        "command carries on.",
    )
    parser.add_argument("dataset", choices=["flickr30k", "activitynet"])
    parser.add_argument(
        "--root",
        type=Path,
        required=True,
        help="GVD's checkout, its data folder, or the dataset's folder in that",
    )
    parser.add_argument(
        "--output",
        type=Path,
        help="the store to make (default: features.h5 in the dataset's folder, where fit looks)",
    )
    parser.add_argument(
        "--dtype",
        choices=["float16", "float32"],
        default="float16",
        help="the type of the stored features (default: float16)",
    )
    parser.add_argument(
        "--skip_missing", action="store_true", help="leave out samples whose files are missing"
    )
    return parser
