import subprocess
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants

from cvae_grounding.features.extraction.cache import cached
from tests.media import write_pictures
from tests.training.runs import last


@pytest.fixture
def doubled(tmp_path, monkeypatch):
    """Returns the value, and whether it had to be made."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "cache"))
    (source := tmp_path / "source").write_text("1")

    def read(recipe=2):
        made = []

        def make():
            made.append(True)
            return {"value": torch.full((100,), recipe * int(source.read_text()))}

        return cached(source, recipe, make)["value"].unique().item(), bool(made)

    return read


def test_an_entry_is_kept_until_its_source_or_recipe_changes(doubled, tmp_path):
    assert [doubled(), doubled(), doubled(3), doubled()] == [
        (2, True),
        (2, False),
        (3, True),
        (2, False),
    ]
    (tmp_path / "source").write_text("50")
    assert [doubled(), doubled()] == [(100, True), (100, False)]
    assert len(list((tmp_path / "cache/cvae-grounding").iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-1] + b"\x07", lambda b: b""])
def test_a_damaged_entry_is_made_again(doubled, tmp_path, damage):
    doubled()
    (entry,) = (tmp_path / "cache").rglob("*.safetensors")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [doubled(), doubled()] == [(2, True), (2, False)]


def test_a_cache_that_cannot_be_written_is_done_without(doubled, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert [doubled(), doubled()] == [(2, True), (2, True)]


def test_a_first_answer_imports_nothing_that_only_training_needs(cli, extract, siglip):
    write_pictures(Path("photos"), ["a.png", "b.png"])
    Path("captions.csv").write_text("id,caption,split\na,A dog,train\nb,A dog,val\n")
    extract("photos", "--appearance", siglip)
    cli(
        "fit",
        "--config=own-data.yaml",
        "--data.root=.",
        "--data.min_count=1",
        "--trainer.max_epochs=1",
    )
    args = ["predict", "photos/a.png", "--caption=a dog", f"--ckpt_path={last('runs')}"]
    code = (
        "import sys; from cvae_grounding.cli import main;"
        f"assert main({args}) == 0;"
        "print(*sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    slow = {
        "pytorch_lightning",
        "wandb",
        "torchmetrics",
        "transformers",
        "torchvision",
        "torch._dynamo",
    }
    assert slow.isdisjoint(run.stdout.split())
