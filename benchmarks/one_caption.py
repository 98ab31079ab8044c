"""CPU seconds that one caption takes on one thread, from a store's features and from the photo."""

import argparse
import time
from pathlib import Path
from statistics import median

import torch

import cvae_grounding as cg

SAMPLES = 15


def seconds(model: cg.Grounder, sources: list[cg.Features] | list[Path]) -> float:
    """The median, after a first call that loads the models."""
    model.caption(sources[0])
    times = []
    for source in sources[1:]:
        started = time.process_time()
        model.caption(source)
        times.append(time.process_time() - started)
    return median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("store", type=Path)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs")
    options = parser.parse_args()
    torch.set_num_threads(1)
    model = cg.load(options.checkpoint, "cpu")
    store = model.open_store(options.store)
    features = [store.read(name) for name in list(store.ids)[: SAMPLES + 1]]
    photos = sorted(options.photos.glob("*.jpg"))[-SAMPLES - 1 :]
    print(f"From features: {seconds(model, features):.2f} s")
    print(f"From a photo: {seconds(model, photos):.2f} s")


if __name__ == "__main__":
    main()
