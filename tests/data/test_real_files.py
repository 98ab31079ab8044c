"""The data modules on the benchmarks' released files."""

import shutil
import tarfile
from collections import Counter
from itertools import chain

import numpy as np
import pytest

from cvae_grounding.core.io.files import read_json, read_lines
from cvae_grounding.core.segments import segment_id, split_segment_id
from cvae_grounding.data.activitynet import ActivityNetDataModule
from cvae_grounding.data.classes import match_classes
from cvae_grounding.data.flickr30k import Flickr30kDataModule
from cvae_grounding.data.formats.flickr30k import read_split_ids
from cvae_grounding.data.formats.own.classes import frequent_nouns
from cvae_grounding.data.formats.own.samples import read_captions
from cvae_grounding.data.formats.youcook2 import read_split
from cvae_grounding.data.youcook2 import YouCook2DataModule
from cvae_grounding.features.sample import Classifier
from cvae_grounding.metrics.caption_files import read_timed_references
from cvae_grounding.metrics.phrases import share_found
from cvae_grounding.text.languages import ENGLISH, GERMAN
from cvae_grounding.text.phrases import parse
from cvae_grounding.text.tagging import apparent_language
from cvae_grounding.text.tokens import tokenize


def unpack(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def released(real_data, tmp_path_factory):
    archive = real_data / "real-files" / "benchmark-annotations.tar.xz"
    return unpack(archive, tmp_path_factory.mktemp("released"))


def test_activitynet_skeletons(released):
    data = ActivityNetDataModule(released / "activitynet")
    test, hidden = data.samples("test"), data.samples("hidden_test")
    sentences = [sentence for sample in test for sentence in sample.sentences]
    positions = np.array([m.position for sentence in sentences for m in sentence.mentions])
    assert (len(test), len(hidden)) == (8731, 4955)
    assert (len(positions), sum(positions >= 20), sum(positions >= 40)) == (22806, 1174, 34)
    assert sum(not sentence.mentions for sentence in sentences) == 302
    assert max(len(sentence.tokens) for sentence in sentences) == 91
    # The skeleton has no boxes, but it lists a word once for each box that it would have.
    skeleton = read_json(next((released / "activitynet").glob("*thresh50_test_skeleton.json")))
    segments = [s for video in skeleton["annotations"].values() for s in video["segments"].values()]
    listings = [Counter(chain.from_iterable(segment["process_idx"])) for segment in segments]
    assert sum(count > 1 for listed in listings for count in listed.values()) == 2317
    assert all(sample.span and not sample.sentences for sample in hidden)


def test_activitynet_splits_and_reference_captions(released):
    folder = released / "activitynet"
    splits = ("training", "validation", "testing", "hidden_test")
    videos = [read_split_ids(folder / "split_ids_anet_entities.json", split) for split in splits]
    first, second = (read_timed_references(folder / f"val_{n}.json") for n in (1, 2))
    assert list(map(len, videos)) == [10009, 2460, 2457, 3129]
    assert [sum(len(first[video]) for video in half) for half in videos[1:3]] == [8774, 8731]
    assert sum(video in second for video in videos[1]) == 2441


def test_youcook2_segments_and_query_words(released):
    data = YouCook2DataModule(released / "youcook2")
    vocabulary = data.build_vocabulary()
    assert len(vocabulary.classes) == 67
    for split, videos, segments, frames, longest, empty, repeating in [
        ("train", 1331, 10322, 202508, 264, 1119, 572),
        ("val", 455, 3483, 68369, 199, 394, 202),
        ("test", 205, 1540, 30077, 184, 149, 91),
    ]:
        assert len({split_segment_id(sample.id)[0] for sample in data.samples(split)}) == videos
        seconds = [sample.span[1] - sample.span[0] for sample in data.samples(split)]
        assert (len(seconds), sum(seconds), max(seconds)) == (segments, frames, longest)
        queries = [[m.label for m in s.sentences[0].mentions] for s in data.samples(split)]
        assert sum(not words for words in queries) == empty
        assert sum(len(set(words)) < len(words) for words in queries) == repeating
        for sample in data.samples(split):
            (sentence,) = sample.sentences
            for mention in sentence.mentions:
                index = vocabulary.class_of(sentence.tokens[mention.position])
                assert vocabulary.classes[index] == mention.label


def test_the_benchmarks_files_are_read_as_a_users_own(released):
    path = released / "activitynet" / "val_1.json"
    own = {sample.id: sample for sample in read_captions(path, video=True).samples}
    assert {name: (*sample.span, sample.sentences[0].tokens) for name, sample in own.items()} == {
        segment_id(video, index): (round(one.start, 6), round(one.end, 6), tokenize(one.text))
        for video, captions in read_timed_references(path).items()
        for index, one in enumerate(captions)
    }
    file = read_captions(released / "youcook2" / "annotations" / "youcookii_annotations.json")
    spans = {sample.id: sample.span for sample in file.samples}
    assert all(spans[s.id] == s.span for s in read_split(released / "youcook2", "val"))


def test_most_flickr30k_classes_are_visual_genome_names(released):
    names = tuple(read_lines(released / "flickr30k-gvd" / "vg_object_vocab.txt"))
    classes = read_lines(released / "flickr30k-gvd" / "flickr30k_class_name.txt")
    assert (len(names), sum("," in name for name in names), len(classes)) == (1600, 24, 480)
    matched = match_classes(Classifier(names, np.ones((1600, 1)), np.ones(1600)), classes)
    synonyms = {synonym for name in names for synonym in name.split(",")}
    assert matched.bias[[name in synonyms for name in classes]].all()
    assert matched.bias.mean() > 0.5


def test_the_raw_flickr30k_release_with_both_splits(real_data, released, tmp_path):
    unpack(real_data / "real-files" / "flickr30k-entities-raw.tar.xz", tmp_path)
    root, splits = tmp_path / "flickr30k_entities", ("train", "val", "test")
    shutil.copy(released / "flickr30k-gvd" / "flickr30k_class_name.txt", root)
    data = Flickr30kDataModule(root)
    own = [data.read_split(split) for split in splits]
    shutil.copy(released / "flickr30k-gvd" / "split_ids_flickr30k_entities.json", root)
    gvd = [data.read_split(split) for split in splits]
    assert list(map(len, own)) == [29783, 1000, 1000]
    assert list(map(len, gvd)) == [29000, 1014, 1000]
    assert len({sample.id for sample in own[2]} & {sample.id for sample in gvd[2]}) == 25
    assert {len(sample.sentences) for samples in own for sample in samples} == {5}

    assert share_found(gvd[1], lambda sentence: parse(sentence, ENGLISH).extents) > 0.92
    sentences = [sentence for sample in gvd[1] for sentence in sample.sentences]
    phrases = sum(bool(phrase.boxes) for sentence in sentences for phrase in sentence.phrases)
    assert phrases > sum(len(sentence.mentions) for sentence in sentences)
    nouns = set(frequent_nouns(gvd[1], root))
    assert {"man", "shirt", "guitar", "people"} < nouns
    assert not nouns & {"open", "full", "enjoy", "taken", "red", "sitting", "someone"}


def test_german_nouns_are_found_and_the_language_is_told(real_data):
    samples = read_captions(real_data / "multi30k-german" / "captions.jsonl").samples
    boxed = [sample for sample in samples if any(one.mentions for one in sample.sentences)]
    assert share_found(boxed, lambda sentence: parse(sentence, GERMAN).extents) > 0.92
    assert frequent_nouns(boxed, "here", "de")[:2] in (("mann", "hund"), ("hund", "mann"))
    words = (token for sample in samples for one in sample.sentences for token in one.tokens)
    assert apparent_language(words, "en") == "de"
