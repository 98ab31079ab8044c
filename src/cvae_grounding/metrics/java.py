"""The Java programs that pycocoevalcap ships: the PTB tokeniser, METEOR and SPICE.

Its own wrappers write inside the installed package, download unasked, and can wait for ever on a
Java that has died, so the programs are run from here.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

from pycocoevalcap.tokenizer import ptbtokenizer

from cvae_grounding.core.errors import InputError

Pair = tuple[str, tuple[str, ...]]
"""A candidate and its references."""

_PACKAGE = Path(ptbtokenizer.__file__).parents[1]
_START_SECONDS = 300
_SECONDS_PER_LINE = 0.1
_SPICE_SECONDS_PER_PAIR = 10  # it parses every sentence


class JavaError(Exception):
    """Java is missing, or one of the programs failed."""


def ptb_tokenize(texts: Sequence[str]) -> list[str]:
    """Each text as lower-case Penn Treebank tokens without punctuation, joined by spaces."""
    jar = _PACKAGE / "tokenizer" / ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR
    options = ["-cp", jar, "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    lines = _run("the PTB tokeniser", options, [" ".join(t.split()) for t in texts], len(texts))
    return [
        " ".join(word for word in line.rstrip().split(" ") if word not in ptbtokenizer.PUNCTUATIONS)
        for line in lines
    ]


def meteor(corpora: Sequence[Sequence[Pair]]) -> list[float]:
    """The METEOR of each corpus, from the pooled statistics of its pairs."""
    jar = _PACKAGE / "meteor" / "meteor-1.5.jar"
    options = ["-Xmx2G", "-jar", jar, "-", "-", "-stdio", "-l", "en", "-norm"]
    pairs = _distinct(corpora)
    requests = [_request("SCORE", *references, text) for text, references in pairs]
    statistics = dict(zip(pairs, _run("METEOR", options, requests, len(pairs)), strict=True))
    # EVAL needs the weights of the four matchers, but not their tables, which are slow to load.
    options += ["-m", "exact exact exact exact"]
    requests = [_request("EVAL", *(statistics[pair] for pair in corpus)) for corpus in corpora]
    ends = list(accumulate(len(corpus) + 1 for corpus in corpora))  # each pair, then the corpus
    scores = _run("METEOR", options, requests, ends[-1])
    return [float(scores[end - 1]) for end in ends]


def _request(*fields: str) -> str:
    return " ||| ".join(field.replace("|||", "") for field in fields)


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
        options = ["-Xmx8G", "-jar", jar, source, "-out", target, "-silent"]
        _run("SPICE", options, [], None, _SPICE_SECONDS_PER_PAIR * len(pairs))
        try:
            found = json.loads(target.read_text())
        except (OSError, ValueError) as error:
            raise JavaError(f"SPICE failed ({error})") from None
    scores = {
        pairs[int(item["image_id"])]: float(item["scores"]["All"]["f"] or 0) for item in found
    }
    return [sum(scores[pair] for pair in corpus) / len(corpus) for corpus in corpora]


def _distinct(corpora: Sequence[Sequence[Pair]]) -> list[Pair]:
    return list(dict.fromkeys(pair for corpus in corpora for pair in corpus))


def _run(
    name: str,
    options: Sequence[object],
    lines: Sequence[str],
    answers: int | None,
    extra_seconds: float = 0,
) -> list[str]:
    """Send `lines` to a Java program, and return the `answers` lines that it must print."""
    if not (program := shutil.which("java")):
        raise JavaError("there is no `java` on the PATH")
    limit = _START_SECONDS + _SECONDS_PER_LINE * len(lines) + extra_seconds
    try:
        done = subprocess.run(
            [program, "-Dfile.encoding=UTF-8", "-Duser.language=en", *map(str, options)],
            input="".join(f"{line}\n" for line in lines),
            capture_output=True,
            timeout=limit,
            encoding="utf-8",
            errors="replace",
        )
    except subprocess.TimeoutExpired:
        raise JavaError(f"{name} did not finish within {limit:.0f} s") from None
    except OSError as error:
        raise JavaError(f"{program} could not be started ({error.strerror})") from None
    output = done.stdout.split("\n")[:-1]
    if done.returncode or answers not in (None, len(output)):
        said = [line for line in done.stderr.splitlines() if line.strip() and line[0] != "\t"]
        raise JavaError(f"{name} failed ({said[-1] if said else 'its output is incomplete'})")
    return output
