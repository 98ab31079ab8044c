"""The pictures that `test` and `fit --wandb` leave."""

import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.pages import cards

FIT = ("fit", "--config=demo.yaml", "--data.scenes=16", "--trainer.log_every_n_steps=1")


@pytest.mark.parametrize("trained_on", ["demo", "video_demo"])
def test_the_report_has_true_boxes_and_misses_first(cli, request, trained_on):
    checkpoint, _ = request.getfixturevalue(trained_on)
    output = cli("test", "--ckpt_path", checkpoint, "--java=false", "--output_dir=out", "--report")
    assert str(Path("out/examples.png")) in output.out
    assert Image.open("out/examples.png").width > 900
    shown = cards(Path("out/report.html"))
    misses = [card.text.count("miss") for card in shown]
    assert len(shown) == 4 * 3
    assert list(map(bool, misses)) == sorted(map(bool, misses), reverse=True)
    accuracy = json.loads(Path("out/metrics.json").read_text())["accuracy_per_word"]
    assert 1 - sum(misses) / (2 * len(shown)) == pytest.approx(accuracy)
    assert all(len(card.of_class("true")) >= 2 for card in shown)


def test_a_hit_goes_after_the_misses(cli, demo):
    root = Path(shutil.copytree(demo[1], "data"))
    test = ("test", "--ckpt_path", demo[0], "--data.root=data", "--java=false", "--output_dir=out")
    cli(*test)
    assert not Path("out/report.html").exists()
    found = json.loads(Path("out/grounding-gt.json").read_text())["results"]["test-0000"][0]["bbox"]
    rows = list(map(json.loads, (root / "captions.jsonl").read_text().splitlines()))
    first = next(row for row in rows if row["id"] == "test-0000")
    for true, box in zip(first["boxes"], found, strict=True):
        true["box"] = box
    (root / "captions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli(*test, "--report")
    texts = [card.text for card in cards(Path("out/report.html"))]
    first_hit = next(rank for rank, text in enumerate(texts) if "miss" not in text)
    assert first_hit > 0
    assert re.sub("[✓?]", "", texts[first_hit]).startswith(f"test-0000{first['caption']}")


def test_without_pictures_or_boxes_there_is_only_the_report(cli, videos):
    Path("empty").mkdir()
    flags = "--java=false", "--output_dir=out", "--report", f"--data.pictures={Path.cwd()}/empty"
    cli("test", "--ckpt_path", videos[0], *flags)
    assert not Path("out/examples.png").exists()
    (card,) = cards(Path("out/report.html"))
    assert (len(card.of_class("word")), card.of_class("true")) == (2, [])


@pytest.fixture
def wandb(monkeypatch, tmp_path):
    """Offline, reporting to nobody, and keeping its files here."""
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_CONSOLE", "off")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    import wandb

    yield wandb
    wandb.finish()
    wandb.teardown()


def test_wandb_gets_config_curves_and_pictures(cli, wandb):
    cli(*FIT, "--trainer.max_epochs=2", "--wandb")
    folder = Path(wandb.run.dir)
    assert wandb.run.id == Path("runs/demo-001/wandb-id.txt").read_text().strip()
    assert wandb.run.config["model"]["architecture"]["width"] == 64
    assert {"train/kl", "train/beta", "val/accuracy"} <= set(wandb.run.summary.keys())
    wandb.finish()
    tables = [json.loads(path.read_text()) for path in folder.rglob("examples*.table.json")]
    assert [[row[0] for row in table["data"]] for table in tables] == [["val-0000", "val-0001"]] * 2
    assert tables[0]["columns"] == ["id", "given caption", "generated caption"]
    staged = (path.read_bytes() for path in Path("DATA").rglob("*") if path.is_file())
    assert sum(data.startswith(b"\x89PNG") for data in staged) >= 4


def test_wandb_gets_no_table_without_pictures(cli, wandb, demo):
    shutil.copytree(demo[1], "data", ignore=shutil.ignore_patterns("*.png"))
    cli(*FIT, "--data.root=data", "--data.scenes=32", "--trainer.max_epochs=1", "--wandb")
    logged = set(wandb.run.summary.keys())
    assert logged & {"val/accuracy", "val/examples"} == {"val/accuracy"}


def test_without_the_flag_wandb_is_never_started(cli, wandb):
    cli(*FIT, "--trainer.max_epochs=1")
    assert wandb.run is None
    assert not list(Path().rglob("wandb"))
