"""The exported metrics, on boxes and captions that no model of ours made."""

import pytest
import torch
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from torchmetrics import MetricCollection

import cvae_grounding as cg

LEFT, RIGHT = torch.tensor([[0.0, 0, 9, 9], [20, 0, 29, 9]])


def sample(name, text, **boxes):
    tokens = cg.tokenize(text)
    mentions = (cg.Mention(tokens.index(word), word, box[None]) for word, box in boxes.items())
    return cg.Sample(name, (cg.Sentence(tokens, tuple(mentions)),))


def said(text, **boxes):
    tokens = cg.tokenize(text)
    words = (cg.GroundedWord(tokens.index(word), word, box) for word, box in boxes.items())
    return [cg.GroundedSentence(tokens, tuple(words))]


SAMPLES = [
    sample("a", "a dog runs after a ball", dog=LEFT, ball=RIGHT),
    sample("b", "a brown dog is asleep", dog=RIGHT),
    sample("c", "the dog swims in a lake", dog=LEFT),
]
GIVEN = {
    "a": said("a dog runs after a ball", dog=LEFT + 1, ball=RIGHT.clone().requires_grad_()),
    "b": said("a brown dog is asleep", dog=LEFT),
}
GENERATED = {
    "a": said("a dog runs after a ball", dog=LEFT, ball=LEFT),
    "b": said("a dog is asleep", dog=RIGHT),
    "c": said("the dog swims", dog=LEFT),
}


def test_accuracy_counts_a_repeat_once_and_an_absent_sample_as_a_miss():
    metric = cg.GroundingAccuracy(SAMPLES)
    for name in "aba":
        metric.update({name: GIVEN[name]})
    wanted = {"accuracy": (1 / 3 + 1) / 2, "accuracy_per_word": 2 / 4}
    assert metric.compute() == pytest.approx(wanted)
    metric.reset()
    metric.update({"b": GIVEN["b"]})
    assert metric.compute()["accuracy"] == 0


def test_a_collection_scores_generated_captions_and_their_boxes():
    metrics = MetricCollection([cg.GroundingF1(SAMPLES), cg.CaptionScores(SAMPLES)])
    for name, sentences in GENERATED.items():
        metrics.update({name: sentences})
    scores = metrics.compute()
    assert scores["f1_loc"] == pytest.approx(0.5)  # every dog is right, and the ball is not
    references = {s.id: [" ".join(s.sentences[0].tokens)] for s in SAMPLES}
    written = {name: [sentences[0].text] for name, sentences in GENERATED.items()}
    assert scores["cider"] == pytest.approx(Cider().compute_score(references, written)[0])
    assert scores["bleu_4"] == pytest.approx(Bleu().compute_score(references, written)[0][3])


def test_metrics_of_one_class_in_a_collection_keep_their_own_samples():
    moved = [sample("a", "a dog runs after a ball", dog=RIGHT, ball=LEFT)]
    metrics = MetricCollection(
        {"own": cg.GroundingAccuracy(SAMPLES[:1]), "moved": cg.GroundingAccuracy(moved)}
    )
    metrics.update({})
    metrics.update({"a": GIVEN["a"]})
    scores = metrics.compute()
    assert (scores["own_accuracy"], scores["moved_accuracy"]) == (1, 0)


def test_two_samples_may_not_share_an_id():
    with pytest.raises(cg.InputError, match="Two samples have the id 'a'"):
        cg.GroundingAccuracy([SAMPLES[0], sample("a", "a cat")])
