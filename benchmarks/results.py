"""`make results`: train what is missing, score it on val and test, and rewrite docs/results.md."""

import argparse
import json
import re
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.tuning import CHOICES, tune
from cvae_grounding import Grounding, cli
from cvae_grounding.training import runs
from cvae_grounding.training.checkpoint import saved_config

PAGE = Path(__file__).parents[1] / "docs" / "results.md"

# Each model's configs and seeds. `X+scst` starts from X.
MODELS = {
    "soft": (("flickr8k", "soft-attention"), (0,)),
    "paper": (("flickr8k",), (0, 1, 2)),
    "gumbel": (("flickr8k", "gumbel"), (0, 1, 2)),
    "soft+scst": (("flickr8k-scst",), (0,)),
    "paper+scst": (("flickr8k-scst",), (0,)),
    "best": (("flickr8k-best",), (0,)),
}
COLUMNS = {
    "accuracy": "Class mean",
    "accuracy_per_word": "Per word",
    "f1_all": "F1_all",
    "f1_loc": "F1_loc",
    "bleu_4": "BLEU-4",
    "cider": "CIDEr",
}


@dataclass(frozen=True)
class Row:
    """One system.

    Attributes:
        rule: Replaces the model's own grounding rule.
        tuned: Add the three box rules, with weights tuned on val for this system.
        prefix: Show only the two accuracies that `test` reports under this prefix.
    """

    name: str
    model: str
    rule: Grounding | None = None
    tuned: bool = False
    flags: tuple[str, ...] = ()
    prefix: str | None = None


_GVD_GRD = Grounding("p", class_weight=1.0)
_BEAM = ("--model.decoding.beam_size=3", "--model.decoding.length_penalty=0.7")
ROWS = (
    Row("Best proposal (upper bound)", "soft", prefix="upper_bound_"),
    Row("Detector", "soft", prefix="detector_"),
    Row("Soft attention", "soft"),
    Row("GVD-Grd", "soft", _GVD_GRD),
    Row("Paper's model (Gumbel), p", "gumbel", Grounding("p")),
    Row("Paper's model (Gumbel), q", "gumbel"),
    Row("With our exact estimator, p", "paper", Grounding("p")),
    Row("With our exact estimator, q", "paper"),
    Row("With our exact estimator, q, after SCST", "paper+scst"),
    Row("Ours, q alone", "best", prefix="q_"),
    Row("Detector", "soft", Grounding("detector"), tuned=True, prefix=""),
    Row("GVD-Grd, with our SCST and beam search", "soft+scst", _GVD_GRD, tuned=True, flags=_BEAM),
    Row("**Ours**", "best"),
)


@dataclass(frozen=True)
class Study:
    """Runs and scores are kept in `folder`, so that an interrupted study carries on."""

    root: Path
    folder: Path

    def checkpoint(self, model: str, seed: int) -> Path:
        place = self.folder / f"{model}-seed{seed}"
        if not (place / "trained").exists():
            flags = [f"--config={name}" for name in MODELS[model][0]]
            if model.endswith("+scst"):
                start = self.checkpoint(model.removesuffix("+scst"), seed)
                flags.append(f"--model.init_from={start}")
            flags += [f"--seed_everything={seed}", f"--trainer.default_root_dir={place}"]
            self._run("fit", "--resume", "--trainer.limit_val_batches=0", *flags)
            (place / "trained").touch()
        return runs.latest_checkpoint(place)

    def rule(self, row: Row) -> Grounding | None:
        if not row.tuned:
            return row.rule
        path = self.folder / f"tuned-{row.model}-{row.rule.by}.json"
        if not path.exists():
            path.write_text(
                json.dumps(asdict(tune(self.checkpoint(row.model, 0), self.root, row.rule)))
            )
        return Grounding(**json.loads(path.read_text()))

    def scores(self, row: Row, seed: int, split: str) -> dict[str, float]:
        checkpoint, rule = self.checkpoint(row.model, seed), self.rule(row)
        flags = list(row.flags)
        if rule:
            flags.append(f"--model.grounding={json.dumps(asdict(rule))}")
        variant = re.sub(r"\W+", "-", row.name.lower()) + ("-tuned" if row.tuned else "")
        if not flags:
            variant = "own"
        output = checkpoint.parents[1] / variant / split
        if not (output / "metrics.json").exists():
            flags += [f"--data.test_split={split}", f"--output_dir={output}", "--java=false"]
            self._run("test", f"--ckpt_path={checkpoint}", *flags)
        return json.loads((output / "metrics.json").read_text())

    def table(self, split: str) -> str:
        lines = [["System", "Rules", *COLUMNS.values()], ["---"] * 2 + ["--:"] * len(COLUMNS)]
        for row in ROWS:
            seeds = [self.scores(row, seed, split) for seed in MODELS[row.model][1]]
            shown = list(COLUMNS) if row.prefix is None else list(COLUMNS)[:2]
            cells = [
                mean_and_spread([s[(row.prefix or "") + name] for s in seeds]) for name in shown
            ]
            lines.append([row.name, self._rules(row), *cells, *[""] * (len(COLUMNS) - len(cells))])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def _rules(self, row: Row) -> str:
        if row.prefix:
            return "none"
        own = saved_config(self.checkpoint(row.model, 0))["model"]["grounding"]
        rule = self.rule(row) or Grounding(**own)
        used = [
            f"{name.split('_')[0]} {getattr(rule, name)}" for name in CHOICES if getattr(rule, name)
        ]
        return ", ".join(used) or "none"

    def _run(self, *args: str) -> None:
        if status := cli.main([*args, f"--data.root={self.root}"]):
            raise SystemExit(status)


def mean_and_spread(values: list[float]) -> str:
    spread = f" ± {100 * statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{100 * statistics.mean(values):.1f}{spread}"


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table of two columns of names, and then figures."""
    lines = [header, ["---", "---", *["--:"] * (len(header) - 2)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def rewrite(name: str, table: str) -> None:
    """Replace the page's table of that name."""
    before, mark, rest = PAGE.read_text(encoding="utf-8").partition(f"<!-- {name} -->\n")
    PAGE.write_text(
        f"{before}{mark}{table}\n{rest[rest.index('<!-- end -->') :]}", encoding="utf-8"
    )
    print(f"Rewrote the {name} table of {PAGE}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="the Flickr8k-Entities folder")
    parser.add_argument("--runs", type=Path, default=Path("runs/results"))
    options = parser.parse_args()
    study = Study(options.root, options.runs)
    for split in ("val", "test"):
        rewrite(split, study.table(split))


if __name__ == "__main__":
    main()
