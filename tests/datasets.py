"""Tiny seeded datasets in the benchmarks' on-disk layouts.

Each `write_*` returns the folder to pass as `--data.root`. All take `counts` (train, val and test
samples), `classes` (how many) and `words` (the vocabulary's size, with UNK and the end word).
`PAPER` holds the arguments that give each benchmark's real sizes.
"""

import json
import pickle
from itertools import chain, count, cycle

import h5py
import numpy as np
from PIL import Image

from cvae_grounding.core.segments import segment_id
from cvae_grounding.features.sample import Classifier, Features
from cvae_grounding.features.store_writer import StoreWriter

PAPER = {
    "flickr30k": {"width": 2048, "regions": 100, "classes": 480, "words": 8639},
    "activitynet": {
        "width": 2048,
        "regions": 100,
        "frame_widths": (2048, 1024),
        "classes": 431,
        "words": 4905,
    },
    "youcook2": {"width": 4096, "regions": 20, "global_width": 3072, "classes": 67, "words": 1009},
}
COUNTS = (7, 5, 5)
FLICKR_PREFIX = "flickr30k_detection_vg_X-101-64x4d-FPN_2x"
ANET_REFERENCES = {
    "training": "anet_entities_cleaned_class_thresh50_trainval.json",
    "validation": "anet_entities_cleaned_class_thresh50_trainval.json",
    "testing": "anet_entities_cleaned_class_thresh50_test_skeleton.json",
    "hidden_test": "anet_entities_cleaned_class_thresh50_hidden_test_skeleton.json",
}


class _Language:
    """Sentences like "A dog near two balls quietly", which name classes at positions 1 and 4."""

    def __init__(self, rng, classes, words, length):
        self.rng, self.length = rng, length
        named = ("dog", "ball", "hat", "rope", "bowl", "egg")
        self.classes = [*named, *(f"thing{n}" for n in range(classes))][:classes]
        self.lemmas = {word: word for word in ("a", "near", "two", *self.classes)}
        self.lemmas |= {f"{name}s": name for name in self.classes}
        self.fillers = [f"word{n}" for n in range(max(words - len(self.lemmas) - 2, 1))]
        self.lemmas |= {word: word for word in self.fillers}
        self._next_filler = cycle(self.fillers)

    def sentence(self):
        """The tokens, and the two classes."""
        first, second = (self.classes[n] for n in self.rng.permutation(len(self.classes))[:2])
        rest = [next(self._next_filler) for _ in range(self.length - 5 - self.rng.integers(2))]
        return ["A", first, "near", "two", f"{second}s", *rest], [first, second]

    def dictionary(self, extra_words=()):
        words = [*self.lemmas, *extra_words]
        words = [words[n] for n in self.rng.permutation(len(words))] + ["UNK"]
        return {
            "ix_to_word": {str(n + 1): word for n, word in enumerate(words)},
            "wtod": {name: self.classes.index(name) for name in sorted(self.classes)},
            "wtol": {word: self.lemmas.get(word, word.lower()) for word in words},
        }


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps(content))
    elif path.suffix == ".pkl":
        path.write_bytes(pickle.dumps(content, protocol=2))
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(content)
    else:
        path.write_text("".join(f"{line}\n" for line in content))


def _boxes(rng, number, size):
    corners = rng.integers(0, np.array(size) // 2, (number, 2))
    sides = rng.integers(np.array(size) // 8, np.array(size) // 2, (number, 2))
    return np.concatenate([corners, corners + sides], 1).astype(np.float32)


def _normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def _write_detector(data, rng, classes, width):
    names = ["tree", *reversed(classes[1:]), f"puppy,{classes[0]}"]
    _write(data / "vg_object_vocab.txt", names)
    for layer, rows in (("fc7", width), ("cls_score", len(names) + 1)):
        weight = _normal(rng, rows, width) / width**0.5
        _write(data / "detectron_weights" / f"{layer}_w.pkl", weight)
        _write(data / "detectron_weights" / f"{layer}_b.pkl", _normal(rng, rows) / 10)


def _pictures(rng, language, counts, regions):
    """The ids by split, the reference's annotations, and each picture's proposals."""
    numbers = iter(rng.permutation(sum(counts)) + 1000)
    splits = {
        split: [str(next(numbers)) for _ in range(number)]
        for split, number in zip(("train", "val", "test"), counts, strict=True)
    }
    annotations, proposals = [], {}
    for name in sorted(chain(*splits.values())):
        size = rng.integers(200, 500, 2).tolist()
        proposals[name] = _boxes(rng, regions - int(name) % 2, size)
        captions = [
            {
                "tokens": tokens,
                "process_clss": labels,
                "process_idx": [1, 4],
                "process_bnd_box": rng.choice(proposals[name], 2).astype(int).tolist(),
            }
            for tokens, labels in (language.sentence() for _ in range(5))
        ]
        annotations.append({"image_id": int(name), "image_size": size, "captions": captions})
    return splits, annotations, proposals


def _write_picture_annotations(folder, language, splits, annotations):
    reference = {"vocab": language.classes, "annotations": annotations}
    _write(folder / "flickr30k_cleaned_class.json", reference)
    _write(folder / "split_ids_flickr30k_entities.json", splits)
    (folder / "images").mkdir()
    for image in annotations:
        picture = Image.new("RGB", image["image_size"], "grey")
        picture.save(folder / "images" / f"{image['image_id']}.jpg")


def _write_picture_store(root, rng, language, annotations, proposals, width, grid):
    with StoreWriter(root / "features.h5", "random numbers") as writer:
        for image in annotations:
            boxes = proposals[str(image["image_id"])]
            features = Features(
                size=tuple(image["image_size"]),
                boxes=boxes,
                regions=_normal(rng, len(boxes), width),
                scores=rng.random(len(boxes)),
                global_feature=_normal(rng, width),
                grid=_normal(rng, grid, width),
            )
            writer.add(str(image["image_id"]), features)
        names = tuple(sorted(language.classes))
        weight = _normal(rng, len(names), width) / width**0.5
        writer.add_classifier(Classifier(names, weight, _normal(rng, len(names)) / 10))


def write_flickr30k_store(
    root, *, counts=COUNTS, width=16, regions=6, grid=4, classes=5, words=20, length=7
):
    """A store with a classifier, global and grid features, beside GVD-format annotations."""
    rng = np.random.default_rng(0)
    language = _Language(rng, classes, words, length)
    splits, annotations, proposals = _pictures(rng, language, counts, regions)
    _write_picture_annotations(root, language, splits, annotations)
    _write_picture_store(root, rng, language, annotations, proposals, width, grid)
    return root


def write_raw_flickr30k(
    root, *, counts=COUNTS, width=16, regions=6, grid=4, classes=5, words=20, length=7
):
    """The same data, with the annotations as the dataset's authors released them."""
    rng = np.random.default_rng(0)
    language = _Language(rng, classes, words, length)
    splits, annotations, proposals = _pictures(rng, language, counts, regions)
    for split, names in splits.items():
        _write(root / f"{split}.txt", names)
    _write(root / "flickr30k_class_name.txt", language.classes)
    for image in annotations:
        lines, objects, chains = [], [], count(1)
        for caption in image["captions"]:
            tokens = list(caption["tokens"])
            for position, box in zip((1, 4), caption["process_bnd_box"], strict=True):
                number = next(chains)
                tokens[position - 1] = f"[/EN#{number}/other {tokens[position - 1]}"
                tokens[position] += "]"
                edges = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
                drawn = "".join(f"<{tag}>{edge + 1}</{tag}>" for tag, edge in edges)
                objects.append(f"<object><name>{number}</name><bndbox>{drawn}</bndbox></object>")
            lines.append(" ".join([*tokens, "."]))
        size = "<size><width>{}</width><height>{}</height></size>".format(*image["image_size"])
        xml = ["<annotation>", size, *objects, "</annotation>"]
        _write(root / "Sentences" / f"{image['image_id']}.txt", lines)
        _write(root / "Annotations" / f"{image['image_id']}.xml", xml)
    _write_picture_store(root, rng, language, annotations, proposals, width, grid)
    return root


def write_gvd_flickr30k(root, *, counts=COUNTS, width=16, regions=6, classes=5, words=20, length=7):
    """A GVD checkout with its Flickr30k download. Every other picture lacks its last proposal."""
    rng = np.random.default_rng(0)
    language = _Language(rng, classes, words, length)
    splits, annotations, proposals = _pictures(rng, language, counts, regions)
    folder = root / "data" / "flickr30k"
    _write_picture_annotations(folder, language, splits, annotations)
    _write(folder / "flickr30k_class_name.txt", language.classes)
    _write_detector(root / "data", rng, language.classes, width)
    split_of = {name: split for split, names in splits.items() for name in names}
    images = [{"id": int(n), "file_path": f"{n}.jpg", "split": split_of[n]} for n in proposals]
    _write(folder / "dic_flickr30k.json", language.dictionary() | {"images": images})
    table = np.zeros((len(proposals), regions, 6))
    for row, (name, boxes) in enumerate(proposals.items()):
        labels = rng.integers(classes, size=len(boxes))
        table[row, : len(boxes)] = np.column_stack([boxes, labels, rng.random(len(boxes))])
        _write(folder / f"{FLICKR_PREFIX}_feature" / f"{name}.npy", rng.random((regions, width)))
    real = np.array([len(boxes) for boxes in proposals.values()], float)
    _write(
        folder / f"{FLICKR_PREFIX}_feat_map_100prop_box_only.h5",
        {"dets_labels": table, "nms_num": real, "dets_num": real},
    )
    captions = [
        (image["image_id"], c["tokens"]) for image in annotations for c in image["captions"]
    ]
    references = {
        "images": [{"id": image["image_id"]} for image in annotations],
        "annotations": [
            {"image_id": name, "id": n, "caption": " ".join(tokens) + "."}
            for n, (name, tokens) in enumerate(captions)
        ],
    }
    _write(root / "tools" / "coco-caption" / "annotations" / "caption_flickr30k.json", references)
    return root


def _videos(prefix, number):
    """Video names, with how many of `number` segments each has."""
    sizes = [3] * (number // 3) + [number % 3] * (number % 3 > 0)
    return {f"{prefix}_-{n:0{9 - len(prefix)}d}": size for n, size in enumerate(sizes)}


def write_gvd_activitynet(
    root,
    *,
    counts=COUNTS,
    width=16,
    regions=3,
    frame_widths=(8, 4),
    seconds=6,
    classes=5,
    words=20,
    length=7,
):
    """A GVD checkout with its ActivityNet download, and two `hidden_test` segments.

    `regions` is per frame, and `seconds` per segment. Each video's third segment is very short:
    it has 4 frames and no row of the frame features.
    """
    rng = np.random.default_rng(0)
    language = _Language(rng, classes, words - 1, length)
    folder, tools = root / "data" / "anet", root / "tools" / "anet_entities" / "data"
    references = {name: {} for name in ANET_REFERENCES.values()}
    splits, listed, table, real, sizes = {}, [], [], [], []
    for split, number in zip(ANET_REFERENCES, (*counts, 2), strict=True):
        captions = {}
        for video, segment_count in _videos(split[:4], number).items():
            duration, size = 3.0 * seconds, (720, int(rng.choice([405, 540])))
            for stream, stream_width in zip(("resnet", "bn"), frame_widths, strict=True):
                stream_path = folder / "rgb_motion_1d" / f"{video}_{stream}.npy"
                _write(stream_path, _normal(rng, 6 * seconds, stream_width))
            video, segments, sentences = f"v_{video}", {}, []
            for index in range(segment_count):
                name, frames = segment_id(video, index), 4 if index == 2 else 10
                boxes = _boxes(rng, frames * regions, size)
                on_frame = np.arange(frames).repeat(regions)
                labels = rng.integers(classes, size=len(boxes))
                rows = np.column_stack([boxes, on_frame, labels, rng.random(len(boxes))])
                table.append(np.pad(rows, ((0, 10 * regions - len(rows)), (0, 0))))
                real.append(float(len(rows)))
                sizes.append(size[::-1])
                listed.append({"id": name, "vid_id": video, "seg_id": str(index), "split": split})
                features = rng.random((frames, regions, width), np.float32)
                _write(folder / "fc6_feat_100rois" / f"{name}.npy", features)
                tokens, labels = language.sentence()
                sentences.append(" ".join(tokens) + ".")
                true = rng.integers(len(boxes), size=2)
                segment = {
                    "tokens": tokens,
                    "process_clss": [[label] for label in labels],
                    "process_idx": [[1], [4]],
                    "frame_ind": on_frame[true].tolist(),
                    "process_bnd_box": boxes[true].astype(int).tolist(),
                    "crowds": [0, 1],
                }
                withheld = {"testing": list(segment)[3:], "hidden_test": segment}.get(split, ())
                times = [index * seconds, index * seconds + (0.2 if index == 2 else seconds)]
                segments[str(index)] = segment | {k: [] for k in withheld} | {"timestamps": times}
            entry = {"duration": duration, "segments": dict(reversed(segments.items()))}
            references[ANET_REFERENCES[split]][video] = entry
            times = [segment["timestamps"] for segment in segments.values()]
            captions[video] = {"duration": duration, "timestamps": times, "sentences": sentences}
        splits[split] = list(captions)
        if short := {"validation": "val", "testing": "test"}.get(split):
            _write(folder / f"anet_entities_{short}_1.json", captions)
            _write(folder / f"anet_entities_{short}_2.json", captions)
    for name, videos in references.items():
        _write(tools / name, {"vocab": language.classes, "annotations": videos})
    _write(tools / "split_ids_anet_entities.json", splits)
    _write(folder / "dic_anet.json", language.dictionary(["A"]) | {"videos": listed})
    _write(
        folder / "anet_detection_vg_fc6_feat_100rois.h5",
        {"dets_labels": table, "dets_num": real, "nms_num": real, "hw": np.array(sizes, float)},
    )
    _write_detector(root / "data", rng, language.classes, width)
    return root


def _youcook2_video(objects_by_segment, release):
    """One video of a box file. Its frames are twice as wide and high as the stored ones."""

    def listed(items):
        return list(items) if release else {str(n): item for n, item in enumerate(items)}

    def drawn(box):
        edges = zip(("xtl", "ytl", "xbr", "ybr"), (2 * box).astype(int).tolist(), strict=True)
        return {**dict(edges), "outside": 0, "occluded": 0}

    segments = {
        str(index): listed({"label": label, "boxes": listed(map(drawn, b))} for label, b in objects)
        for index, objects in enumerate(objects_by_segment)
    }
    if not release:
        return {"width": 448, "height": 448, "annotations": segments}
    segments = {index: {"objects": objects} for index, objects in segments.items()}
    return {"rwidth": 448, "rheight": 448, "recipe_type": "101", "segments": segments}


def write_youcook2(
    root,
    *,
    counts=COUNTS,
    width=16,
    regions=3,
    global_width=12,
    frames=(8, 3, 6),
    classes=5,
    words=20,
    length=7,
    release=False,
):
    """NAFAE's `data/YouCookII` with a store in it.

    `regions` is per frame, and `frames` gives the lengths of a video's three segments. With
    `release`, the box files have the dataset's own schema. The vocabulary holds only the words
    that the training sentences reach, `length` - 5 new ones each; pass `--data.min_count 1`.
    """
    rng = np.random.default_rng(0)
    language = _Language(rng, classes, words, length)
    subsets = {"train": "training", "val": "validation", "test": "testing"}
    database, duration = {}, float(sum(frames))
    with StoreWriter(root / "features.h5", "random numbers") as writer:
        for (split, subset), number in zip(subsets.items(), counts, strict=True):
            entities, true = {}, {}
            for video, segment_count in _videos(split, number).items():
                sentences, segments, objects = [], [], []
                for index, seconds in enumerate(frames[:segment_count]):
                    start, end = sum(frames[:index]), sum(frames[: index + 1])
                    tokens, labels = language.sentence()
                    sentences.append(tokens := [token.lower() for token in tokens])
                    text = " ".join(tokens)
                    segments.append({"id": index, "segment": [start, end], "sentence": text})
                    boxes = _boxes(rng, seconds * regions, (224, 224))
                    objects.append([(labels[0], boxes[::regions]), (tokens[4], boxes[1::regions])])
                    features = Features(
                        size=(224, 224),
                        boxes=boxes,
                        regions=_normal(rng, len(boxes), width),
                        global_feature=_normal(rng, global_width),
                        frames=np.arange(seconds).repeat(regions),
                        frame_count=seconds,
                        position=np.array([index, segment_count, start / duration, end / duration]),
                    )
                    writer.add(segment_id(video, index), features)
                database[video] = {
                    "duration": duration,
                    "subset": subset,
                    "recipe_type": "101",
                    "annotations": segments,
                }
                lemmas = [[language.lemmas[token] for token in tokens] for tokens in sentences]
                nouns = [[stems[1], stems[4]] for stems in lemmas]
                entities[video] = {
                    "sentence_raw": sentences,
                    "sentence": lemmas,
                    "noun": nouns,
                    "category": nouns,
                }
                true[video] = _youcook2_video(objects, release)
            _write(root / "split" / f"{split}_list.txt", [f"{subset}/101/{v}" for v in entities])
            _write(root / "sampled_entities" / f"{split}_entities.pkl", entities)
            if split != "train":
                path = root / "annotations" / f"yc2_bb_{split}_annotations.json"
                _write(path, {"database": true})
    _write(root / "annotations" / "youcookii_annotations.json", {"database": database})
    _write(root / "annotations" / "youcook_cls.txt", sorted(language.classes))
    return root
