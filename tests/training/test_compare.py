"""`compare`, on real runs and on folders written by hand."""

import csv
import io
import json
from pathlib import Path
from statistics import fmean, stdev

import pytest
import yaml
from PIL import Image

import cvae_grounding as cg
from tests.training.runs import logged, read_json

STORED = Path(__file__).parents[1] / "stored" / "e716b0d"


def write_run(name, seed=0, accuracy=0.5, data=None, **model):
    folder = Path(name)
    (folder / "logs/version_0").mkdir(parents=True)
    config = {"model": model, "data": {"init_args": data or {}}, "seed_everything": seed}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    write_log(folder, 0, f"0,4,,,\n1,3,,,\n1,,{accuracy},1,0.25\n")
    return folder


def write_log(folder, version, rows):
    (path := folder / f"logs/version_{version}/metrics.csv").parent.mkdir(exist_ok=True)
    path.write_text(f"step,train/loss,val/accuracy,val/coverage,val/kl\n{rows}")


def beta(name, **arguments):
    return {"class_path": f"cvae_grounding.{name}", "init_args": arguments}


def names(*runs):
    return [group.name for group in cg.compare(runs).groups]


def test_real_runs_are_grouped_averaged_and_drawn(cli, config):
    for flags in (["--seed_everything=0"], ["--seed_everything=1", "--threads=1"]):
        cli("fit", "-c", config, *flags)
        cli("test", "--java=false")
    cli("fit", "-c", config, "-c", "soft-attention", "--trainer.default_root_dir=other")
    output = cli("compare", "runs/tiny-001", "runs/tiny-002", "other", "--plot=curves.png").out
    _, hybrid, soft = output.splitlines()
    finals = [100 * logged(f"runs/tiny-00{n}", "val/accuracy")[-1] for n in (1, 2)]
    assert hybrid.startswith("grounding.by=q, objective.weight=0.5 ")
    assert f" 2  {fmean(finals):.1f} ± {stdev(finals):.1f} " in hybrid.replace("   ", "  ")
    assert soft.startswith("grounding.by=p, objective.weight=0 ")
    assert "±" not in soft
    assert Image.open("curves.png").width == 900

    loss, kl, beta, accuracy = cg.compare(["runs", "other"]).plot().axes
    assert [len(axes.lines) for axes in (loss, kl, beta, accuracy)] == [4, 2, 1, 2]
    assert accuracy.lines[0].get_xydata()[-1] == pytest.approx([9, fmean(finals)])
    kls = zip(*(logged(f"runs/tiny-00{n}", "train/kl") for n in (1, 2)), strict=True)
    assert kl.lines[0].get_ydata() == pytest.approx(list(map(fmean, kls)))

    (group,) = cg.compare("runs", split="test").groups
    assert group.name == "tiny"
    assert group.scores["cider"] == tuple(
        read_json(r / "test/metrics.json")["cider"] for r in group.runs
    )
    assert (
        "other/tiny-001: has no test"
        in cli("compare", "runs", "other", "--split=test", status=2).err
    )


def test_a_name_has_the_arguments_of_a_class_only_where_they_tell_groups_apart(cli):
    runs = [
        write_run("a", beta=beta("PIBeta", ki=-0.1)),
        write_run("b", beta=beta("LinearBeta", cap=0.5, ramp=9)),
        write_run("c", beta=beta("LinearBeta", cap=0.2, ramp=9), data={"num_workers": 4}),
    ]
    assert names(*runs) == ["beta=PIBeta", *(f"beta=LinearBeta, beta.cap={c}" for c in (0.5, 0.2))]
    cut = write_run("d", beta=beta("PIBeta", ki=-0.1), data={"min_score": 0.2})
    assert names("a", cut) == ["min_score=none", "min_score=0.2"]


def test_a_run_of_an_earlier_release_joins_its_group(cli):
    old = write_run("old")
    (old / "config.yaml").write_text((STORED / "flickr8k/config.yaml").read_text())
    flags = [f"--data.root={STORED / 'data'}", "--trainer.default_root_dir=runs"]
    cli("fit", "-c", old / "config.yaml", *flags, "--seed_everything=1")
    config = yaml.safe_load((old / "config.yaml").read_text())
    config["data"]["init_args"]["root"] = str(STORED / "data")
    (old / "config.yaml").write_text(yaml.safe_dump(config))
    assert [len(group.runs) for group in cg.compare([old, "runs"]).groups] == [2]


def test_fine_tuned_runs_are_grouped_by_what_they_started_from(cli):
    for seed, width in enumerate([8, 8, 16]):
        start = write_run(f"start-{seed}", seed, architecture={"width": width})
        write_run(f"tuned/{seed}", seed, init_from=str(start / "checkpoints/last.ckpt"))
    assert names("tuned") == [f"init_from.model.architecture.width={width}" for width in (8, 16)]


def test_the_later_log_of_a_resumed_run_counts_and_half_a_line_does_not(cli):
    run = write_run("run")
    write_log(run, 2, "1,2,,,\n2,9,,,\n")
    write_log(run, 10, "2,1,,,\n2,,0.75,1,0.25\n3,,0.")
    comparison = cg.compare(run)
    assert comparison.groups[0].mean("accuracy") == 0.75
    assert comparison.plot().axes[0].lines[0].get_ydata().tolist() == [4, 2, 1]


def test_each_format_keeps_a_name_as_text(cli):
    name = "=a_b|$c% <i>"
    runs = [write_run(f"{name}-00{seed}", seed, value) for seed, value in enumerate([0.4, 0.6])]

    def table(kind):
        return cli(
            "compare", *runs, f"--format={kind}", "--plot=curves.svg", "--overwrite"
        ).out.splitlines()

    assert list(csv.reader(io.StringIO("\n".join(table("csv"))))) == [
        ["group", "runs", "accuracy_mean", "accuracy_std", "kl_mean", "kl_std"],
        [f"'{name}", "2", "50.0", "14.1421", "0.25", "0.0"],
    ]
    assert table("markdown")[2] == r"| =a_b\|\$c% \<i\> | 2 | 50.0 ± 14.1 | 0.250 ± 0.000 |"
    assert table("latex")[4] == (
        r"=a\_b\textbar{}\$c\% \textless{}i\textgreater{} & 2 "
        r"& 50.0 $\pm$ 14.1 & 0.250 $\pm$ 0.000 \\"
    )


def test_without_validation_the_test_scores_serve(cli):
    run = write_run("run")
    write_log(run, 0, "0,4,,,\n")
    (run / "test").mkdir()
    (run / "test/metrics.json").write_text(json.dumps({"cider": 0.625}))
    output = cli("compare", run)
    assert "Scores on test" in output.err
    assert output.out.split() == ["group", "runs", "cider", "run", "1", "62.5"]


def test_a_repeated_seed_is_warned_of_and_a_repeated_folder_counts_once(cli):
    output = cli("compare", write_run("a"), write_run("b"), "./a", "--format=csv")
    assert "the same seed" in output.err
    assert output.out.splitlines()[1].startswith("a,2,")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["nowhere"], "nowhere: no such folder"),
        (["x" * 300], "File name too long"),
        (["run/logs"], "holds no run"),
        (["run", "--scores=cidre"], "Choose among accuracy"),
        (["run", "--plot=curves.yaml"], "not the name of a picture"),
        (["run", "--plot=run/config.yaml"], "run/config.yaml: not the name of a picture"),
    ],
)
def test_bad_input_is_named(cli, flags, message):
    write_run("run")
    assert message in cli("compare", *flags, status=2).err


def test_an_unfinished_or_partly_scored_run_is_warned_of(cli, config, trained):
    cli("fit", "-c", config, "--trainer.max_steps=6", "--trainer.limit_val_batches=2")
    first, second, _ = cli("compare", "runs", trained).err.splitlines()
    assert first == "runs/tiny-001: its scores cover 29% of the split."
    assert second.startswith("runs/tiny-001: has got only to epoch 2.")


def test_a_plot_replaces_no_file(cli):
    Path("curves.png").write_text("mine")
    said = cli("compare", write_run("run-001", 0, 0.4), "--plot=curves.png", status=2).err
    assert "curves.png: would be replaced" in said
    assert Path("curves.png").read_text() == "mine"
