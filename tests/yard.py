"""Pictures of a few things in a row, with made-up features that the tiny detector's text reads."""

import json

import numpy as np
from PIL import Image

import cvae_grounding as cg
from cvae_grounding.data.lexicon import read_texts
from cvae_grounding.features.extraction.text_encoder import PROMPT
from tests.media import DETECTOR_SIZE

CLASSES = ("remote", "Stop_Sign", "dog")
SIZE, PLACES = (240, 60), 4
SEEN, UNSEEN = 1.0, -8.0  # logits


def box_at(place, inset=0):
    return [60 * place + 5 + inset, 5 + inset, 60 * place + 54 - inset, 54 - inset]


class Yard:
    def __init__(self, detector):
        settings = cg.ExtractorSettings(
            detector=str(detector), size=DETECTOR_SIZE, precision="fp32"
        )
        self.extractor = cg.Extractor(settings, "cpu")
        texts = [*map(PROMPT.format, ("remote", "stop sign", "dog")), "dogs"]
        rows = read_texts(self.extractor.layout.extractor, texts)[:, :-1]
        self._from_logits = np.eye(len(CLASSES))[:, [0, 1, 2, 2]] @ np.linalg.pinv(rows).T
        self._unread = np.linalg.svd(rows)[2][len(rows) :]  # directions that change no logit

    def features(self, kinds, boxes=None, seen=SEEN, rng=None, **more):
        """A region for each of `kinds`: an index into `CLASSES`, or None for the bare ground."""
        shows = np.array([[kind == n for n in range(len(CLASSES))] for kind in kinds], float)
        looks = shows @ self._unread[: len(CLASSES)]
        if rng is not None:
            looks += 0.05 * rng.normal(size=(len(kinds), len(self._unread))) @ self._unread
        regions = (UNSEEN + (np.c_[seen] - UNSEEN) * shows) @ self._from_logits + 30 * looks
        boxes = np.array([box_at(n) for n in range(len(kinds))] if boxes is None else boxes, float)
        regions = regions.astype(np.float32)
        return cg.Features(SIZE, boxes, regions, global_feature=regions.mean(0), **more)

    def write(self, folder, pictures, seen=SEEN, inset=0):
        """A store of `pictures`, which has the kinds of each. Returns their boxes as COCO."""
        layout, rng, images, annotations = self.extractor.layout, np.random.default_rng(0), [], []
        (folder / "photos").mkdir(exist_ok=True)
        path = folder / "features.h5"
        with cg.StoreWriter(
            path, layout.provenance, "float32", extractor=layout.extractor
        ) as store:
            store.add_classifier(self.extractor.classifier(["dog"]))
            for number, (name, kinds) in enumerate(pictures.items()):
                store.add(name, self.features(kinds, seen=seen, rng=rng))
                (file := folder / "photos" / f"{name}.png").parent.mkdir(exist_ok=True)
                Image.new("RGB", SIZE).save(file)
                size = {"width": SIZE[0], "height": SIZE[1]}
                images.append({"id": number, "file_name": f"{name}.png"} | size)
                for place, kind in enumerate(kinds):
                    x, y, right, bottom = box_at(place, inset)
                    box = {"bbox": [x, y, right + 1 - x, bottom + 1 - y], "category_id": kind}
                    annotations += [] if kind is None else [{"image_id": number} | box]
        categories = [{"id": n, "name": name} for n, name in enumerate(CLASSES)]
        coco = {"images": images, "annotations": annotations, "categories": categories}
        (folder / "boxes.json").write_text(json.dumps(coco))
        return coco
