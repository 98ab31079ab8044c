"""Caption scores with no Java, or a broken one. The golden cases cover a working one."""

import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.predictions import GroundedSentence
from cvae_grounding.core.samples import Sample, Sentence
from cvae_grounding.core.segments import segment_id
from cvae_grounding.metrics import java
from cvae_grounding.metrics.activitynet import ActivityNetScorer
from cvae_grounding.metrics.captions import score_corpus
from cvae_grounding.metrics.flickr30k import Flickr30kScorer
from tests.metrics.cases import GOLDEN, load, needs_java, save, scored

TIMED = [GOLDEN / "captions" / "densevid_made_up" / f"references_{n}.json" for n in (1, 2)]
CAPTIONS = {"1": "a dog runs on the grass", "2": "two men sit", "3": ""}
REFERENCES = {
    "1": ["a dog runs on the sand", "a brown dog"],
    "2": ["two men sit on a bench"],
    "3": ["a boat"],
}
WITHOUT_METEOR = ["bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider"]


@pytest.fixture
def bin_folder(monkeypatch, tmp_path):
    """An empty folder, which is all of the PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    return folder


def as_generated(texts):
    return {name: [GroundedSentence(tuple(text.split()))] for name, text in texts.items()}


def check_file(cli, scorer, generated, references, folder):
    metric = scorer.captions(official=True)
    metric.update(generated)
    *_, path = scorer.write(folder, {}, generated)
    args = ["score", "captions", "--reference", *references, "--submission", path]
    scores = scored(cli, *args)
    assert list(scores) == WITHOUT_METEOR
    assert all(scores.values())
    assert scores == pytest.approx(metric.compute())
    assert cli(*args).err.count("No METEOR score: there is no `java`") == 1


def test_written_coco_captions_score_as_in_memory(cli, tmp_path, bin_folder):
    samples = [Sample(name, (Sentence(("unused",)),)) for name in REFERENCES]
    annotations = [
        {"image_id": int(name), "caption": text}
        for name, texts in REFERENCES.items()
        for text in texts
    ]
    reference = save(tmp_path / "reference.json", {"annotations": annotations})
    scorer = Flickr30kScorer(samples, references=REFERENCES)
    check_file(cli, scorer, as_generated(CAPTIONS), [reference], tmp_path)


def test_written_timed_captions_score_as_in_memory(cli, tmp_path, bin_folder):
    samples = [
        Sample(segment_id(video, index), (Sentence(tuple(text.split())),), span=tuple(span))
        for video, entry in load(TIMED[0]).items()
        for index, (text, span) in enumerate(
            zip(entry["sentences"], entry["timestamps"], strict=True)
        )
    ]
    generated = {s.id: [GroundedSentence(s.sentences[0].tokens[1:])] for s in samples[1:]}
    check_file(cli, ActivityNetScorer(samples, references=TIMED), generated, TIMED, tmp_path)


def test_segments_without_times_are_scored_against_their_own_sentences(caplog):
    scorer = ActivityNetScorer([Sample("v", (Sentence(("a", "dog")),))], references=TIMED)
    assert scorer.captions()(as_generated({"v": "a dog"}))["bleu_2"] == pytest.approx(1)
    assert "not the official protocol" in caplog.text


def test_validation_scores_are_pycocoevalcaps(bin_folder, caplog):
    candidates = {name: [text] for name, text in CAPTIONS.items()}
    expected = [*Bleu().compute_score(REFERENCES, candidates)[0]]
    expected.append(Cider().compute_score(REFERENCES, candidates)[0])
    raw = {name: [f"{text.title()}." for text in texts] for name, texts in REFERENCES.items()}
    assert list(score_corpus(CAPTIONS, raw).values()) == pytest.approx(expected)
    assert not caplog.records


def test_references_without_a_word_score_zero():
    assert score_corpus({"1": "a dog"}, {"1": ["..."]})["cider"] == 0


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'Error: no heap' >&2; exit 1", "tokeniser failed (Error: no heap)"),
        ("exec /bin/sleep 60", "tokeniser did not finish"),
        ('case "$*" in *meteor*) echo OOM >&2;; *) exec /bin/cat;; esac', "METEOR failed (OOM)"),
        ('case "$*" in *meteor*) exec /bin/sleep 60;; *) exec /bin/cat;; esac', "METEOR did not"),
    ],
)
def test_a_broken_java_costs_only_meteor(bin_folder, monkeypatch, caplog, script, message):
    (bin_folder / "java").write_text(f"#!/bin/sh\n{script}\n")
    (bin_folder / "java").chmod(0o755)
    if "sleep" in script:
        monkeypatch.setattr(java, "_START_SECONDS", 0.5)
    assert list(score_corpus(CAPTIONS, REFERENCES, official=True)) == WITHOUT_METEOR
    [record] = caplog.records
    assert message in record.getMessage()


def test_spice_explains_what_it_needs(bin_folder):
    with pytest.raises(InputError, match=r"SPICE needs stanford-corenlp.*get_stanford_models"):
        Flickr30kScorer([Sample("1", (Sentence(("a",)),))]).captions(spice=True)


@needs_java
def test_ptb_tokeniser_keeps_captions_apart():
    texts = ["The man's café\r\nisn't (very) big.", "", "50%\u2028off", ""]
    expected = ["the man 's café is n't -lrb- very -rrb- big", "", "50 % off", ""]
    assert java.ptb_tokenize(texts) == expected
