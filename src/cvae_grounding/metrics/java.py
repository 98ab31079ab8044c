"""The Java programs that pycocoevalcap ships: the PTB tokeniser, METEOR and SPICE.

Its own wrappers write inside the installed package, download unasked, and can wait for ever on a
Java that has died, so the programs are run from here.
"""

import json
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from pycocoevalcap.tokenizer import ptbtokenizer

from cvae_grounding.core.errors import InputError

Pair = tuple[str, tuple[str, ...]]
"""A candidate and its references."""

_PACKAGE = Path(ptbtokenizer.__file__).parents[1]
_START_SECONDS = 300
_SECONDS_PER_CAPTION = 0.1


class JavaError(Exception):
    """Java is missing, or one of the programs failed."""


def ptb_tokenize(texts: Sequence[str]) -> list[str]:
    """Each text as lower-case Penn Treebank tokens without punctuation, joined by spaces."""
    jar = _PACKAGE / "tokenizer" / ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR
    arguments = [
        "-cp",
        jar,
        "edu.stanford.nlp.process.PTBTokenizer",
        "-preserveLines",
        "-lowerCase",
    ]
    with _java("the PTB tokeniser", arguments, len(texts)) as process:
        output, _ = process.communicate("".join(" ".join(text.split()) + "\n" for text in texts))
        lines = output.split("\n")[:-1]
        if process.returncode or len(lines) != len(texts):
            raise ValueError(f"it gave {len(lines)} lines for {len(texts)} captions")
    return [
        " ".join(word for word in line.rstrip().split(" ") if word not in ptbtokenizer.PUNCTUATIONS)
        for line in lines
    ]


def meteor(corpora: Sequence[Sequence[Pair]]) -> list[float]:
    """The METEOR of each corpus, from its pooled statistics, with one start of Java."""
    jar = _PACKAGE / "meteor" / "meteor-1.5.jar"
    arguments = ["-Xmx2G", "-jar", jar, "-", "-", "-stdio", "-l", "en", "-norm"]
    with _java("METEOR", arguments, sum(map(len, corpora))) as process:

        def ask(fields: Sequence[str], answers: int = 1) -> str:
            assert process.stdin
            assert process.stdout
            print(
                " ||| ".join(f.replace("|||", "") for f in fields), file=process.stdin, flush=True
            )
            last = [process.stdout.readline() for _ in range(answers)][-1]
            if not last:
                raise ValueError("it stopped early")
            return last.strip()

        statistics = {pair: ask(["SCORE", *pair[1], pair[0]]) for pair in _distinct(corpora)}
        return [  # EVAL answers for each pair, and then for the corpus
            float(ask(["EVAL", *(statistics[pair] for pair in corpus)], len(corpus) + 1))
            for corpus in corpora
        ]


def require_spice() -> None:
    """Explain what SPICE needs, unless it is all there."""
    folder = _PACKAGE / "spice" / "lib"
    jars = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
    if not (shutil.which("java") and all((folder / jar).is_file() for jar in jars)):
        raise InputError(
            f"{folder}: SPICE needs {' and '.join(jars)} here, and Java (preferably 8). "
            f"`{sys.executable} -m pycocoevalcap.spice.get_stanford_models` downloads the two "
            "files (about 400 MB) from Stanford."
        )


def spice(corpora: Sequence[Sequence[Pair]]) -> list[float]:
    """The mean SPICE F-score of each corpus."""
    pairs = _distinct(corpora)
    items = [{"image_id": i, "test": text, "refs": refs} for i, (text, refs) in enumerate(pairs)]
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "captions.json"), Path(folder, "scores.json")
        source.write_text(json.dumps(items))
        jar = _PACKAGE / "spice" / "spice-1.0.jar"
        arguments = ["-Xmx8G", "-jar", jar, source, "-out", target, "-silent"]
        with _java("SPICE", arguments, 100 * len(pairs)) as process:  # it parses every sentence
            process.communicate()
            scores = {
                pairs[int(item["image_id"])]: float(item["scores"]["All"]["f"] or 0)
                for item in json.loads(target.read_text())
            }
    return [sum(scores[pair] for pair in corpus) / len(corpus) for corpus in corpora]


def _distinct(corpora: Sequence[Sequence[Pair]]) -> list[Pair]:
    return list(dict.fromkeys(pair for corpus in corpora for pair in corpus))


@contextmanager
def _java(name: str, arguments: Sequence[object], captions: int) -> Iterator[subprocess.Popen[str]]:
    """Run Java until the block ends or its time is up. I/O and value errors become `JavaError`."""
    program = shutil.which("java")
    if not program:
        raise JavaError("there is no `java` on the PATH")
    limit = _START_SECONDS + _SECONDS_PER_CAPTION * captions
    with TemporaryFile("w+", errors="replace") as messages:  # a pipe could fill up and block Java
        try:
            process = subprocess.Popen(
                [program, "-Dfile.encoding=UTF-8", "-Duser.language=en", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=messages,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise JavaError(f"{program} could not be started ({error.strerror})") from None
        watchdog = threading.Timer(limit, process.kill)
        watchdog.start()
        try:
            yield process
        except (OSError, ValueError) as error:
            if watchdog.finished.wait(0.1):  # set just after the kill
                raise JavaError(f"{name} did not finish within {limit:.0f} s") from None
            messages.seek(0)
            said = [line.strip() for line in messages if line.strip() and line[0] != "\t"]
            raise JavaError(f"{name} failed ({said[-1] if said else error})") from None
        finally:
            watchdog.cancel()
            with suppress(BrokenPipeError), process:
                process.kill()
            process.wait()
