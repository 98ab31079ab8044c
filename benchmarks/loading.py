"""The data loader's rate, and its start-up and memory as the data grows."""

import json
import os
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path

import h5py
import numpy as np

from benchmarks.steps import peak_megabytes
from benchmarks.workloads import WORKLOADS
from cvae_grounding.core.samples import Sample, Sentence
from cvae_grounding.data.loader import Loader
from cvae_grounding.data.schema import Schema
from cvae_grounding.data.split import SplitReader
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.features.extraction.runtime import batches
from cvae_grounding.features.sample import Features
from cvae_grounding.features.store import FORMAT, VERSIONS, FeatureStore
from cvae_grounding.features.store_writer import StoreWriter
from cvae_grounding.text.nouns import EVERYDAY_NOUNS
from cvae_grounding.training.cpu import tune_cpu

_TOKENS = tuple("a dog in a red coat runs after a ball on grass".split())  # noqa: SIM905
_STORE_BYTES = 2**29
CAPTIONS_EACH = 5


def loader_rate(dataset: str, folder: Path) -> dict[str, dict[str, float]]:
    """MB/s of shuffled batches in one process, and of h5py reading the file in order."""
    tune_cpu()
    workload, path = WORKLOADS[dataset], folder / f"{dataset}.h5"
    visual = workload.batch(1).visual
    row = {name: None if t is None else t[0].numpy() for name, t in visual._asdict().items()}
    features = Features(
        (500, 500),
        row["boxes"],
        row["regions"],
        global_feature=row["global_feature"],
        grid=row["grid"],
        frames=row["frames"] if workload.layout.video else None,
        frame_count=workload.frames,
        position=row["positions"],
    )
    size = sum(row[name].nbytes for name in ("regions", "grid") if row[name] is not None)
    samples = [
        Sample(str(n), (Sentence(_TOKENS),) * workload.captions)
        for n in range(_STORE_BYTES // size)
    ]
    with StoreWriter(path, "random") as writer:
        for sample in samples:
            writer.add(sample.id, features)

    store, step = FeatureStore(path), workload.gpu_batch // 4  # one of four processes' share
    schema = Schema(Vocabulary.from_samples(samples, (), 1), store.layout)
    loader = Loader(SplitReader(samples, store, schema), len(samples), step, seed=0)

    def sequential() -> None:
        with h5py.File(path, rdcc_nbytes=0) as file:
            for data in file.values():
                for start in range(0, len(data), step):
                    data[start : start + step]

    def rate(read: Callable[[], object], cached: bool) -> float:
        times = []
        for _ in range(6):
            if not cached:
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            start = time.perf_counter()
            read()
            times.append(time.perf_counter() - start)
        return path.stat().st_size / 1e6 / statistics.median(times[1:])

    figures = {}
    for place in ("cached", "from_disk") if hasattr(os, "posix_fadvise") else ("cached",):
        ours = rate(lambda: sum(1 for _ in loader), place == "cached")
        plain = rate(sequential, place == "cached")
        figures[place] = {"mb_per_s": ours, "sequential_mb_per_s": plain, "share": ours / plain}
    path.unlink()
    return figures


def write_pictures(root: Path, count: int, captions: Sequence[str] = (" ".join(_TOKENS),)) -> None:
    """Like Flickr8k-Entities: 32 × 192 features, and five captions with two boxes each."""
    root.mkdir()
    ids = [str(number) for number in range(count)]
    with h5py.File(root / "features.h5", "w") as file:
        file.attrs.update(format=FORMAT, version=VERSIONS[0], provenance="random")
        file["ids"], file["sizes"], file["counts"] = ids, [(500, 500)] * count, [32] * count
        file["boxes"] = np.tile(np.float16([1, 2, 300, 400]), (count, 32, 1))
        regions = file.create_dataset("regions", (count, 32, 192), np.float16)
        block = np.random.default_rng(0).random((500, 32, 192)).astype(np.float16)
        file["classifier/names"] = EVERYDAY_NOUNS
        file["classifier/weight"] = np.resize(block, (len(EVERYDAY_NOUNS), 192))
        file["classifier/bias"] = np.zeros(len(EVERYDAY_NOUNS))
        for start in range(0, count, len(block)):
            regions[start : start + len(block)] = block[: count - start]
    boxes = np.sort(np.random.default_rng(0).integers(500, size=(count * CAPTIONS_EACH, 2, 4)))
    entries = [
        {
            "tokens": caption.split(),
            "process_clss": ["dog", "coat"],
            "process_idx": [0, 1],
            "process_bnd_box": pair,
        }
        for caption, pair in zip(cycle(captions), boxes.tolist())
    ]
    pictures = [
        {"image_id": name, "image_size": [500, 500], "captions": own}
        for name, own in zip(ids, batches(entries, CAPTIONS_EACH), strict=True)
    ]
    reference = {"vocab": ["dog", "coat"], "annotations": pictures}
    (root / "flickr30k_cleaned_class.json").write_text(json.dumps(reference))
    (root / "split_ids_flickr30k_entities.json").write_text(json.dumps({"train": ids}))


def start_up(root: Path) -> dict[str, float]:
    """Seconds to the first batch, not counting imports, and memory then and after a whole epoch."""
    from cvae_grounding import Flickr30kDataModule

    baseline, start = peak_megabytes(), time.perf_counter()
    data = Flickr30kDataModule(root)
    data.setup("fit")
    batches = iter(data.train_dataloader())
    next(batches)
    seconds, at_start = time.perf_counter() - start, peak_megabytes() - baseline
    for _ in batches:
        pass
    return {
        "store_megabytes": (root / "features.h5").stat().st_size / 2**20,
        "seconds": seconds,
        "megabytes_at_start": at_start,
        "megabytes_after_epoch": peak_megabytes() - baseline,
    }
