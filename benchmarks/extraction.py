"""Part of `make bench`: `extract`'s networks beside plain transformers, on the same photos."""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.ops import nms
from transformers import AutoImageProcessor, AutoTokenizer, OwlViTForObjectDetection
from transformers import SiglipVisionModel as Siglip
from transformers.image_transforms import center_to_corners_format
from transformers.utils import logging

from benchmarks.speed import alone
from cvae_grounding import Extractor, ExtractorSettings
from cvae_grounding.core.io.folders import find_files
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.features.extraction.decoding import picture_worker, spread
from cvae_grounding.features.extraction.runtime import Runtime, batches
from cvae_grounding.features.extraction.settings import DEFAULT_APPEARANCE, Precision
from cvae_grounding.training.cpu import tune_cpu

_PHOTO_SIZE = (500, 375)
_NMS_OVERLAP = 0.7
_PLAIN_BATCH, _WARM_UP = {"cpu": 4, "cuda": 8, "mps": 8}, 4  # photos

Extract = Callable[[Sequence[Path]], object]


def plain(appearance: bool) -> Extract:
    """The models as transformers runs them, in float32. The names are encoded only once.

    SigLIP embeds just the whole picture here, which is less work than ours does.
    """
    settings, device = ExtractorSettings(), Runtime(None, "fp32").device
    side = {"height": settings.size, "width": settings.size}
    processor = AutoImageProcessor.from_pretrained(settings.detector, size=side)
    model = OwlViTForObjectDetection.from_pretrained(settings.detector).to(device)
    prompts = [f"a photo of a {name}" for name in settings.names]
    tokenizer = AutoTokenizer.from_pretrained(settings.detector)
    tokens = tokenizer(prompts, padding=True, return_tensors="pt").to(device)
    queries = model.owlvit.text_projection(model.owlvit.text_model(**tokens).pooler_output)
    if appearance:
        siglip = Siglip.from_pretrained(DEFAULT_APPEARANCE).to(device)
        siglip_processor = AutoImageProcessor.from_pretrained(DEFAULT_APPEARANCE)

    def extract(paths: Sequence[Path]) -> object:
        images = [Image.open(path).convert("RGB") for path in paths]
        pixels = processor(images, return_tensors="pt").pixel_values.to(device)
        grid = model.image_embedder(pixels, interpolate_pos_encoding=True)[0]
        patches = grid.flatten(1, 2)
        logits, embeddings = model.class_predictor(patches, queries[None])
        boxes = center_to_corners_format(model.box_predictor(patches, grid, True))
        found = [
            regions[nms(corners, scores, _NMS_OVERLAP)[: settings.best_regions]].cpu()
            for regions, corners, scores in zip(embeddings, boxes, logits.amax(-1), strict=True)
        ]
        if appearance:
            inputs = siglip_processor(images, return_tensors="pt").to(device)
            found.append(siglip(**inputs).pooler_output.cpu())
        return found

    return lambda paths: list(map(extract, batches(paths, _PLAIN_BATCH[device.type])))


def ours(appearance: bool, precision: Precision) -> Extract:
    """As the command does it, but for writing the store."""
    tune_cpu()
    model = DEFAULT_APPEARANCE if appearance else None
    extractor = Extractor(ExtractorSettings(precision=precision, appearance=model), batch_size=None)
    worker = picture_worker(extractor.input_sizes, lambda _, pictures: extractor.detect(pictures))
    workers = [worker] * extractor.runtime.workers
    return lambda paths: list(spread({str(p): p for p in paths}, extractor.batch_size, workers))


@torch.no_grad()
def seconds_a_photo(make: Callable[..., Extract], args: tuple, paths: Sequence[Path]) -> float:
    logging.set_verbosity_error()  # its notices would come between the table's rows
    logging.disable_progress_bar()
    extract = make(*args)
    extract(paths[:_WARM_UP])
    started = time.perf_counter()
    extract(paths)
    return (time.perf_counter() - started) / len(paths)


def write_photos(folder: Path, count: int) -> None:
    """Smooth blots of colour. What a picture shows does not change the work."""
    for index in range(count):
        blots = np.random.default_rng(index).integers(256, size=(24, 32, 3), dtype=np.uint8)
        Image.fromarray(blots).resize(_PHOTO_SIZE).save(folder / f"{index}.jpg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder; the default is made-up pictures")
    parser.add_argument("--count", type=int, default=32)
    options = parser.parse_args()
    auto = Runtime(None, "auto")
    ways = {
        "Plain transformers": (plain,),
        "`--precision fp32`": (ours, "fp32"),
        f"`--precision auto`: {auto}": (ours, "auto"),
    }
    print(f"Seconds a photo with {torch.get_num_threads()} CPU threads, and the speed-up\n")
    print("| | Detector | With `--appearance` |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        if options.photos is None:
            write_photos(Path(scratch), options.count)
        files = find_files(options.photos or Path(scratch), PICTURE_SUFFIXES)
        paths, first = sorted(files.values())[: options.count], None
        for name, (make, *args) in ways.items():
            times = [alone(seconds_a_photo, make, (on, *args), paths) for on in (False, True)]
            first = first or times
            cells = (
                f"{took:.2f} ({base / took:.1f}×)" for took, base in zip(times, first, strict=True)
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
