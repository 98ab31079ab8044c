"""`make schedules`: the supplement's Figure 1 on Flickr8k-Entities, for docs/results.md."""

import argparse
from pathlib import Path

from benchmarks.results import PAGE, rewrite
from cvae_grounding import cli, compare

# What each system adds to flickr8k.yaml. The paper does not give its cap, so there are two.
SYSTEMS = {
    "constant": ("--config=simple-constant",),
    "linear": ("--config=simple-linear",),
    "linear-high": ("--config=simple-linear", "--model.beta.cap=0.8"),
    "pi": ("--config=simple-pi",),
    "soft": ("--config=simple-constant", "--config=soft-attention"),
}
SCORES = ("kl", "accuracy", "accuracy_per_word", "p_accuracy", "p_accuracy_per_word", "cider")


def train(system: str, seed: int, root: Path, folder: Path) -> Path:
    """A finished run is left as it is, and an interrupted one carries on."""
    place = folder / f"{system}-seed{seed}"
    if not (place / "trained").exists():
        flags = ["--config=flickr8k", "--config=gumbel", *SYSTEMS[system]]
        flags += ["--model.objective.warmup_epochs=1", f"--seed_everything={seed}"]
        flags += [f"--data.root={root}", f"--trainer.default_root_dir={place}"]
        if status := cli.main(["fit", "--resume", *flags]):
            raise SystemExit(status)
        (place / "trained").touch()
    return place


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="the Flickr8k-Entities folder")
    parser.add_argument("--runs", type=Path, default=Path("runs/schedules"))
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    comparison = compare(
        train(system, seed, options.root, options.runs)
        for seed in range(options.seeds)
        for system in SYSTEMS
    )
    comparison.plot(PAGE.with_name("schedules.png"))
    rewrite("schedules", comparison.table("markdown", SCORES))


if __name__ == "__main__":
    main()
