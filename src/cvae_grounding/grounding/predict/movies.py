"""The MP4 that `predict` writes for each video, with all its captions."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import replacing
from cvae_grounding.data.formats.stems import Stems
from cvae_grounding.grounding.predict.inputs import OVERLAYS
from cvae_grounding.outputs.plotting.movie import write_movie
from cvae_grounding.outputs.result import Result


class Movies:
    """Keeps only the words of each result until all are known.

    Attributes:
        written: By the name of each MP4, the numbers of its results.
    """

    def __init__(self) -> None:
        self._results: dict[Path, dict[int, Result]] = defaultdict(dict)
        self.written: dict[str, list[int]] = {}

    def add(self, number: int, result: Result) -> None:
        pictures, none = result.pictures.unopened(), np.empty(0)
        if pictures.file is not None and pictures.span is not None:
            light = replace(result, boxes=none, frames=none, distributions={}, pictures=pictures)
            self._results[pictures.file.resolve()][number] = light

    def write(self, folder: Path, failures: list[str]) -> None:
        """The error of each video that cannot be written is added to `failures`."""
        stems = Stems()
        for video, results in self._results.items():
            name = f"{OVERLAYS}/{stems.take(video.name)}.mp4"
            try:
                with replacing(folder / name) as scratch:
                    write_movie(video, list(results.values()), scratch)
            except InputError as error:
                failures.append(f"the MP4 of {error}")
            else:
                self.written[name] = list(results)
