"""The scorers that validation and `test` use, and the files that they write."""

import copy
import json
import multiprocessing
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch.distributed as dist

from cvae_grounding.core.predictions import GroundedSentence, GroundedWord
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.core.segments import segment_id
from cvae_grounding.data.formats import activitynet, flickr30k, youcook2
from cvae_grounding.metrics.activitynet import ActivityNetScorer
from cvae_grounding.metrics.flickr30k import Flickr30kScorer
from cvae_grounding.metrics.youcook2 import YouCook2Scorer
from tests.metrics.cases import GOLDEN, arguments, load, release_copy, save, scored

YOUCOOK2 = GOLDEN / "youcook2" / "mixed"
BOX = (10.0, 10.0, 50.0, 50.0)


def entities_scorer(case):
    folder = GOLDEN / case
    split = load(folder / "expected.json")["split"]
    ids = flickr30k.read_split_ids(folder / "split_ids.json", split)
    lemmas = load(folder / "lemmas.json")
    if case.startswith("flickr"):
        _, images = flickr30k.read_reference(folder / "reference.json")
        return Flickr30kScorer([images[name] for name in ids if name in images], lemmas)
    _, videos = activitynet.read_reference(folder / "reference.json")
    return ActivityNetScorer([sample for name in ids for sample in videos.get(name, ())], lemmas)


def youcook2_scorer(root=YOUCOOK2):
    return YouCook2Scorer.from_root(root, "val", youcook2.read_split(root, "val"))


def proposals(scorer, sample, rng):
    """Boxes near the true ones, some of them on the wrong frame, and their frames."""
    if isinstance(scorer, YouCook2Scorer):
        true = [(frame, box) for frame, _, box in scorer.true.get(sample.id, ())]
    else:
        mentions = [mention for sentence in sample.sentences for mention in sentence.mentions]
        true = [pair for m in mentions for pair in zip(m.frames, m.boxes, strict=True)]
    frames = np.array([frame for frame, _ in true * 2] + [0])
    boxes = np.array([box for _, box in true * 2] + [BOX], np.float32)
    if not isinstance(scorer, Flickr30kScorer):
        frames += rng.random(len(frames)) < 0.3
    spread = 0.22 * np.tile(boxes[:, 2:] - boxes[:, :2], 2).clip(min=0)
    return rng.normal(boxes, spread).astype(np.float32), frames


def guesses(scorer):
    """Fairly good predictions for the given captions, and generated captions made from them."""
    rng, given = np.random.default_rng(0), {}
    for name, sample in list(scorer.samples.items())[1:]:
        boxes, frames = proposals(scorer, sample, rng)
        rows = [rng.choice(np.flatnonzero(frames == frame)) for frame in np.unique(frames)]
        track = tuple((int(frames[row]), tuple(boxes[row].tolist())) for row in rows)
        given[name] = [
            GroundedSentence(
                sentence.tokens,
                tuple(
                    GroundedWord(m.position, m.label, track[0][1], track[0][0], track=track)
                    for m in sentence.mentions
                ),
            )
            for sentence in sample.sentences
        ]
    generated = {name: [replace(s[0], tokens=s[0].tokens[1:])] for name, s in given.items() if s}
    return given, generated


def computed(metric, *updates):
    for predictions in updates:
        metric.update(predictions)
    return metric.compute()


@pytest.fixture(params=["flickr_gen/mixed", "anet_gen/mixed"])
def case(request):
    return request.param


def test_written_grounding_files_score_as_in_memory(cli, tmp_path, case):
    scorer = entities_scorer(case)
    given, generated = guesses(scorer)
    gt, gen, _ = scorer.write(tmp_path, given, generated)
    for path, metric, predictions in [
        (gt, scorer.localisation(), given),
        (gen, scorer.generation(), generated),
    ]:
        scores = computed(metric, predictions)
        assert all(0 < value < 1 for value in scores.values())
        assert scored(cli, *arguments(case, submission=path)) == pytest.approx(scores)
    counts = scored(cli, *arguments(case, submission=gt), "--per_class")["per_class"]["accuracy"]
    assert scorer.per_class(given) == {label: tuple(pair) for label, pair in counts.items()}


def test_written_detections_score_as_in_memory(cli, tmp_path):
    scorer = youcook2_scorer()
    given, generated = guesses(scorer)
    scores = computed(scorer.localisation(), given)
    assert all(0 < value < 1 for value in scores.values())
    paths = scorer.write(tmp_path, given, generated)
    assert [path.name for path in paths] == [
        "grounding-gt.pkl",
        "grounding-gt.json",
        "captions.json",
    ]
    for path in paths[:2]:
        assert scored(cli, *arguments("youcook2/mixed", submission=path)) == pytest.approx(scores)
    hits, boxes = np.sum(list(scorer.per_class(given).values()), axis=0)
    assert hits / boxes == pytest.approx(scores["box_micro"])
    assert scorer.generation() is None


def test_frame_numbers_do_not_shift_when_segments_are_skipped(tmp_path):
    whole = youcook2_scorer()
    given, _ = guesses(whole)
    part = YouCook2Scorer.from_root(YOUCOOK2, "val", [whole.samples[name] for name in given])
    files = [s.write(tmp_path / str(i), given, {})[1] for i, s in enumerate([whole, part])]
    assert load(files[0]) == load(files[1])


def test_server_submission_follows_the_releases_objects(tmp_path):
    root = release_copy(GOLDEN / "youcook2" / "basic", tmp_path / "root", withhold=True)
    scorer = youcook2_scorer(root)
    assert not scorer.has_boxes
    video, entry = next(iter(load(scorer.annotations.box_file)["database"].items()))
    name = segment_id(video, 0)
    label = scorer.annotations.lemma(entry["segments"]["0"]["objects"][0]["label"])
    word = GroundedWord(0, label, (0, 56, 112, 224), frame=1)
    path = scorer.write(tmp_path, {name: [GroundedSentence((), (word,))]}, {})[-1]
    objects = load(path)["database"][video]["segments"]["0"]["objects"]
    assert [o["label"] for o in objects] == [o["label"] for o in entry["segments"]["0"]["objects"]]
    assert {len(item["boxes"]) for item in objects} == {len(scorer.annotations.frames[name])}
    corners = [objects[0]["boxes"][1][key] for key in ("xtl", "ytl", "xbr", "ybr")]
    width, height = entry["rwidth"], entry["rheight"]
    assert corners == pytest.approx([0, height / 4, width / 2, height])


def test_youcook2_without_a_box_file_still_writes_detections(tmp_path):
    given, _ = guesses(youcook2_scorer())
    root = shutil.copytree(YOUCOOK2, tmp_path / "root", ignore=shutil.ignore_patterns("yc2_bb*"))
    scorer = youcook2_scorer(root)
    assert not scorer.has_boxes
    with_boxes = youcook2_scorer().write(tmp_path, given, {})[1].read_bytes()
    assert scorer.write(root, given, {})[1].read_bytes() == with_boxes


def plain_iou(a, b):
    def area(x1, y1, x2, y2):
        return max(0, x2 - x1 + 1) * max(0, y2 - y1 + 1)

    shared = area(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))
    return shared / (area(*a) + area(*b) - shared)


def test_upper_bound_is_whether_any_proposal_hits(case):
    scorer, rng = entities_scorer(case), np.random.default_rng(1)
    best, outcomes = {}, []
    for name, sample in scorer.samples.items():
        boxes, frames = proposals(scorer, sample, rng)
        best[name] = scorer.best_proposals(name, boxes, frames)
        outcomes += [
            any(
                plain_iou(box, true) > 0.5 and true[:2] != true[2:]
                for true, frame in zip(mention.boxes, mention.frames, strict=True)
                for box in boxes[frames == frame].tolist()
            )
            for sentence in sample.sentences
            for mention in sentence.mentions
            if mention.boxes
        ]
        assert not any(s.words for s in scorer.best_proposals(name, boxes[:0], frames[:0]))
    assert 0 < np.mean(outcomes) < 1
    scores = computed(scorer.localisation(), best)
    assert scores["accuracy_per_word"] == pytest.approx(np.mean(outcomes))


def test_youcook2_upper_bound_equals_submitting_every_proposal():
    scorer, rng = youcook2_scorer(), np.random.default_rng(1)
    best, everything = {}, {}
    for name, sample in scorer.samples.items():
        boxes, frames = proposals(scorer, sample, rng)
        best[name] = scorer.best_proposals(name, boxes, frames)
        words = [
            GroundedWord(mention.position, mention.label, box, frame)
            for mention in sample.sentences[0].mentions
            for box, frame in zip(boxes.tolist(), frames.tolist(), strict=True)
        ]
        everything[name] = [GroundedSentence((), tuple(words))]
    assert computed(scorer.localisation(), best) == computed(scorer.localisation(), everything)


def every_metric():
    pictures, segments = entities_scorer("flickr_gen/mixed"), entities_scorer("anet_gen/mixed")
    cooking = youcook2_scorer()
    return [
        (pictures.localisation, guesses(pictures)[0]),
        (pictures.captions, guesses(pictures)[1]),
        (segments.generation, guesses(segments)[1]),
        (cooking.localisation, guesses(cooking)[0]),
    ]


def test_batches_repeats_and_resets_change_nothing(capfd):
    for make, predictions in every_metric():
        whole, metric = computed(make(), predictions), copy.deepcopy(make())
        batches = [{name: sentences} for name, sentences in reversed(predictions.items())]
        metric(batches[0])
        late = {name: [GroundedSentence(("other",))] for name in predictions}
        assert computed(metric, *batches, late) == whole
        metric.reset()
        assert computed(metric, {}) == dict.fromkeys(whole, 0)
    assert capfd.readouterr() == ("", "")


def rank_scores(rank, folder, metrics):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    scores = []
    for make, predictions in metrics:
        items = list(predictions.items())
        scores.append(computed(make(), dict(items[rank::2]), dict(items[:1])))
        scores.append(computed(make(), *([] if rank else [predictions])))
    save(folder / f"{rank}.json", scores)
    dist.destroy_process_group()


def test_two_processes_agree_with_one_even_if_a_rank_saw_nothing(tmp_path):
    metrics, fork = every_metric(), multiprocessing.get_context("fork")
    ranks = [fork.Process(target=rank_scores, args=(i, tmp_path, metrics)) for i in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(60)
        process.kill()
    expected = [computed(make(), predictions) for make, predictions in metrics for _ in range(2)]
    assert [load(tmp_path / f"{rank}.json") for rank in range(2)] == [expected, expected]


def test_own_pictures_need_no_boxes_numbers_or_five_captions(tmp_path):
    sentence = Sentence(("a", "dog", "runs", "fast"), (Mention(1, "dog"),))
    samples = [Sample("007", (sentence,) * 2), Sample("my cat", ()), Sample("7", (sentence,))]
    scorer = Flickr30kScorer(samples)
    grounded = GroundedSentence(sentence.tokens, (GroundedWord(1, "dog", BOX),))
    generated = {sample.id: [grounded] for sample in samples}
    assert not scorer.has_boxes
    assert computed(scorer.generation(), generated) == {"f1_all": 0, "f1_loc": 0}
    assert computed(scorer.captions(), generated)["bleu_4"] == pytest.approx(1)
    assert Flickr30kScorer(samples[1:2]).captions() is None
    *_, path = scorer.write(tmp_path, {}, generated)
    assert [entry["image_id"] for entry in load(path)] == ["007", "my cat", 7]


@pytest.mark.parametrize(("frame", "frames"), [(2, 10), (13, 14)])
def test_own_videos_need_no_segment_ids_or_ten_frames(tmp_path, frame, frames):
    sentence = Sentence(("dog",), (Mention(0, "dog", (BOX,), (frame,)),))
    scorer = ActivityNetScorer([Sample("clip", (sentence,))])
    word = GroundedWord(0, "dog", BOX, frame, track=((frame, BOX),))
    given = {"clip": [GroundedSentence(sentence.tokens, (word,))]}
    assert computed(scorer.localisation(), given)["accuracy"] == 1
    assert computed(scorer.captions(), given)["bleu_1"] == pytest.approx(1)
    entry = json.loads(scorer.write(tmp_path, given, given)[0].read_text())["results"]["clip"]["0"]
    [boxes] = entry["bbox_for_all_frames"]
    assert boxes == [list(BOX) if index == frame else [0] * 4 for index in range(frames)]


@pytest.mark.parametrize(
    ("token", "lemmas", "excused"),
    [("Dogs", None, True), ("Pups", None, False), ("Pups", {"pups": "dog"}, True)],
)
def test_a_word_that_is_in_the_caption_but_not_annotated_is_excused(token, lemmas, excused):
    boxed = Sentence(("dog",), (Mention(0, "dog", (BOX,), (0,)),))
    scorer = Flickr30kScorer([Sample("1", (boxed, Sentence((token,))))], lemmas)
    generated = {"1": [GroundedSentence(("dog",), (GroundedWord(0, "dog", BOX),))]}
    scores = computed(scorer.generation(), generated)
    assert scores == pytest.approx({"f1_all": 1 if excused else 2 / 3, "f1_loc": 1})
