"""The MP4 that `predict` writes for each video, with all its captions."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.formats.output_folder import OutputFolder, Stems
from cvae_grounding.io.files import replacing
from cvae_grounding.plotting.movie import write_movie
from cvae_grounding.predict.result import Result


class Movies:
    """Keeps only the words of each result until all are known. It is true if it has any.

    Attributes:
        written: By the name of each MP4, the numbers of its results.
    """

    def __init__(self, output: OutputFolder) -> None:
        self._output, self._stems = output, Stems()
        self._results: dict[Path, dict[int, Result]] = defaultdict(dict)
        self.written: dict[str, list[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._results)

    def add(self, number: int, result: Result) -> None:
        pictures, none = result.pictures.unopened(), np.empty(0)
        if pictures.file is not None and pictures.span is not None:
            light = replace(result, boxes=none, frames=none, distributions={}, pictures=pictures)
            self._results[pictures.file.resolve()][number] = light

    def write(self) -> list[str]:
        """Why each that failed did."""
        failures = []
        for video, results in self._results.items():
            while not self._output.is_free(name := f"overlays/{self._stems.take(video.name)}.mp4"):
                pass
            try:
                with ExitStack() as unfinished:  # Ctrl-C can stop the drawing, but not the move
                    scratch = unfinished.enter_context(replacing(self._output.path / name))
                    write_movie(video, list(results.values()), scratch)
                    with self._output.writing(name):
                        unfinished.close()
                        self.written[name] = list(results)
            except InputError as error:
                failures.append(f"the MP4 of {error}")
        return failures
