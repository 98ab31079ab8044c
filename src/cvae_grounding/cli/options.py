"""The options that `fit` and `test` add to LightningCLI's, and their one page of `--help`.

This imports no torch, so the page comes at once. `--help_all` is LightningCLI's own help.
"""

from argparse import SUPPRESS, RawDescriptionHelpFormatter
from functools import partial

from jsonargparse import ArgumentParser
from jsonargparse.typing import PositiveInt

_USUAL = {
    "fit": """
  --data.root DIR               The dataset's folder.
  --data.captions FILE          Your own captions; see also --data.fields and --data.language.
  --data.batch_size N           Pictures or segments a step, over all processes.
  --model.posterior CLASS       Such as PhrasePosterior; likewise --model.objective, --model.beta.
  --model.init_from FILE        Start a new run from this checkpoint's weights.
  --trainer.devices N           GPUs, or processes on a CPU.
  --trainer.max_epochs N, --trainer.default_root_dir DIR, --seed_everything N""",
    "test": """
  --data.root DIR               The dataset's folder, if it has moved.
  --data.test_split NAME        test or val.
  --model.grounding.by RULE     What chooses a word's box, such as q, p or detector.
  --trainer.devices N           GPUs, or processes on a CPU.""",
}
_MORE = """

--help_all lists every option, and --print_config shows their values. For the options of a class,
try --data.help CaptionsDataModule or --model.posterior.help PhrasePosterior."""


def add_options(parser: ArgumentParser, verb: str) -> None:
    add = parser.add_argument
    switch = partial(add, action="store_true")
    add("--threads", type=PositiveInt | None, help="CPU threads; 1 is best on a busy machine.")
    if verb == "fit":
        switch("--resume", help="Continue the latest run, or the latest of this --config.")
        add("--ckpt_path", type=str | None, help="Continue from this checkpoint.")
        switch("--wandb", help="Log to Weights & Biases too.")
        add("--checkpoint_minutes", type=float, default=10.0, help="Save at least this often.")
        add("--keep_best", type=str | None, help="Keep best.ckpt, by a val score such as cider.")
        add("--follow_data", type=bool, default=False, help="Fit schedule and size to the data.")
    else:
        add("--ckpt_path", type=str | None, help="The latest run's; `best` is its best.ckpt.")
        add("--output_dir", type=str | None, help="For the results; by default within the run.")
        switch("--overwrite", help="Delete earlier results there, instead of keeping them.")
        switch("--report", help="Write report.html, with the misses first.")
        add("--java", type=bool, default=True, help="If false, skip PTB tokenising and METEOR.")
        switch("--spice", help="Add SPICE; see docs/scoring.md.")
        for name in ("wandb", "checkpoint_minutes", "keep_best"):  # a run's config.yaml has these
            add(f"--{name}", help=SUPPRESS)


def help_page(verb: str, summary: str) -> str:
    parser = ArgumentParser(
        usage=f"cvae-ground {verb} [--config NAME ...] [options]",
        description=f"{summary.capitalize()}.\nLater configs beat earlier ones; flags beat all.",
        epilog=f"the usual options of data, model and trainer:{_USUAL[verb]}{_MORE}",
        formatter_class=partial(RawDescriptionHelpFormatter, max_help_position=32, width=100),  # type: ignore[arg-type]
        add_help=False,
    )
    parser.add_argument("--config", help="A YAML file, or a shipped one such as own-data.yaml.")
    add_options(parser, verb)
    return parser.format_help()
