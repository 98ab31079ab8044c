"""GVD's `dic_flickr30k.json` and `dic_anet.json`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cvae_grounding.core.io.files import expecting, read_json


@dataclass(frozen=True)
class Dictionary:
    """A download's words, classes and samples, each in the order that its other files rely on.

    Attributes:
        words: The words with ids 1, 2 and so on. The last is `UNK`.
        classes: The class names, by index.
        lemmas: Each word's CoreNLP lemma.
        ids: The sample in each row of the proposal file.
    """

    words: tuple[str, ...]
    classes: tuple[str, ...]
    lemmas: Mapping[str, str]
    ids: tuple[str, ...]


def read_dictionary(path: Path) -> Dictionary:
    content = read_json(path)
    with expecting(path, "a GVD dictionary"):
        by_id, indices = content["ix_to_word"], content["wtod"]
        words = tuple(by_id[str(index + 1)] for index in range(len(by_id)))
        if words[-1] != "UNK":
            raise ValueError(f"its last word is {words[-1]!r}, not 'UNK'")
        samples = content["videos"] if "videos" in content else content["images"]
        return Dictionary(
            words=words,
            classes=tuple(sorted(indices, key=indices.get)),
            lemmas=dict(content["wtol"]),
            ids=tuple(str(sample["id"]) for sample in samples),
        )
