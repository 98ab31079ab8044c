"""The manual's Python examples that need no download run as they are written."""

import re

import pytest

import cvae_grounding as cg
from tests.training.runs import REPOSITORY, quiet_trainer


def run_examples(page):
    names = {"__name__": "examples"}
    text = (REPOSITORY / "docs" / page).read_text("utf-8")
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
    return names


def test_the_library_page(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cg, "DemoDataModule", lambda kind=cg.DemoDataModule: kind(scenes=64))
    made = run_examples("library.md")
    assert made["module"].schema.vocabulary.classes == ("dog", "ball")

    # The page only defines these three classes.
    for split in ("train", "val"):
        (tmp_path / f"data/demo/{split}.txt").write_text(f"{split}-0000\tA star\tA blue star\n")
    data = made["TabbedCaptions"]("data/demo", min_count=1)
    module = cg.GroundingModule(posterior=made["WordPosterior"](), encoder=made["LinearEncoder"]())
    quiet_trainer(max_epochs=1).fit(module, datamodule=data)
    assert (module.scores["coverage"], len(data.samples("val")[0].sentences)) == (1, 2)


def test_the_scoring_page():
    assert run_examples("scoring.md")["metric"].compute()["accuracy"] == pytest.approx(1)


def test_the_library_page_lists_every_public_name():
    table = (REPOSITORY / "docs/library.md").read_text("utf-8").partition("\n## ")[0]
    assert set(re.findall(r"`(\w+)`", table)) - {"Trainer"} == {"cvae_grounding", *cg.__all__}
