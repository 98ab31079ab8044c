"""Scoring pictures, by the rules of Flickr30k Entities."""

from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting
from cvae_grounding.core.predictions import Predictions
from cvae_grounding.metrics.boxes import boxes_by_frame
from cvae_grounding.metrics.entities import (
    EntitiesScorer,
    Mode,
    entry_of,
    read_entry,
    read_submission,
)

_SUBMISSION = "a Flickr30k Entities submission"


class Flickr30kScorer(EntitiesScorer):
    """Scores any set of pictures, with any number of captions each, with or without boxes."""

    def read(self, path: Path) -> tuple[Mode, Predictions]:
        mode, results = read_submission(path, _SUBMISSION)
        predictions = {}
        for name, entries in results.items():
            with expecting(f"{path}, image {name}", _SUBMISSION):
                if not isinstance(entries, list):
                    raise TypeError("its result is not a list of sentences")
                if name not in self.samples:
                    continue
                wanted = len(self.samples[name].sentences) if mode == "GT" else 1
                if len(entries) != wanted:
                    raise InputError(
                        f"{path}: eval_mode {mode!r} needs {wanted} for image {name}, but it has "
                        f"{len(entries)} entries. Give one per caption (GT), or just one (gen)."
                    )
                predictions[name] = [
                    read_entry(mode, entry, [[box] for box in entry["bbox"]]) for entry in entries
                ]
        return mode, predictions

    def _results(self, predictions: Predictions) -> dict[str, Any]:
        return {
            str(self.result_ids.get(name, name)): [
                entry_of(sentence) | {"bbox": [boxes_by_frame(w, 1)[0] for w in sentence.words]}
                for sentence in sentences
            ]
            for name, sentences in predictions.items()
        }
