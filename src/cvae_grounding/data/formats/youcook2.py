"""YouCook2-BB's sentences and query words, in NAFAE's layout."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from cvae_grounding.core.io.files import expecting
from cvae_grounding.core.io.pickles import read_pickle
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.core.segments import split_segment_id
from cvae_grounding.metrics.youcook2_files import SIDE, Annotations, read_classes
from cvae_grounding.text.tokens import tokenize


def read_split(root: Path, split: str) -> list[Sample]:
    """Every segment of the listed videos. Mentions carry no boxes; the scorer reads those.

    Tokens and query words come from the entity pickle. Without it, they are the sentence's words
    and those whose lemma is a class.
    """
    annotations, path = Annotations(root, split), _entity_path(root, split)
    entities, samples = read_pickle(path) if path.exists() else {}, []
    with expecting(path, "NAFAE's entity pickle of the listed videos"):
        for name, (text, start, end) in annotations.segments.items():
            if entities:
                video, index = split_segment_id(name)
                tokens, lemmas, queries = (
                    entities[video][key][index] for key in ("sentence_raw", "sentence", "category")
                )
            else:
                tokens, lemmas, queries = tokenize(text), (), None
            if len(lemmas) != len(tokens):
                lemmas = [annotations.lemma(token) for token in tokens]
            if queries is None:
                queries = [lemma for lemma in lemmas if lemma in annotations.classes]
            sentence = Sentence(tuple(tokens), _locate(queries, lemmas))
            samples.append(Sample(name, (sentence,), (SIDE, SIDE), (start, end)))
    return samples


def read_lemmas(root: Path, split: str) -> dict[str, str]:
    """Word to lemma, from the entity pickle; empty without one.

    The pickle's lemmas depend on context ("leaves"), so a class wins, and then the commonest.
    """
    classes, path = set(read_classes(root)), _entity_path(root, split)
    with expecting(path, "NAFAE's entity pickle"):
        counts = Counter(
            pair
            for video in (read_pickle(path).values() if path.exists() else ())
            for tokens, lemmas in zip(video["sentence_raw"], video["sentence"], strict=True)
            if len(tokens) == len(lemmas)
            for pair in zip(tokens, lemmas, strict=True)
        )
    return dict(sorted(counts, key=lambda pair: (pair[1] in classes, counts[pair])))


def _entity_path(root: Path, split: str) -> Path:
    return root / "sampled_entities" / f"{split}_entities.pkl"


def _locate(queries: Iterable[str], lemmas: Sequence[str]) -> tuple[Mention, ...]:
    """Each query word takes the first free position that has its lemma."""
    wanted, mentions = Counter(queries), []
    for position, lemma in enumerate(lemmas):
        if wanted[lemma]:
            wanted[lemma] -= 1
            mentions.append(Mention(position, lemma))
    return tuple(mentions)
