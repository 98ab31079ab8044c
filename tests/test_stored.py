"""What earlier releases wrote still opens, and still means the same."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import cvae_grounding as cg
from cvae_grounding.extraction.settings import ExtractorSettings
from tests.training.runs import load, read_json

CHECKPOINTS = sorted((Path(__file__).parent / "stored").glob("version-*/*.ckpt"))
each_checkpoint = pytest.mark.parametrize(
    "path", CHECKPOINTS, ids=lambda path: f"{path.parent.name}-{path.stem}"
)


def test_the_files_are_there():
    assert len(CHECKPOINTS) >= 2


@each_checkpoint
def test_a_stored_model_says_the_same_of_stored_features(path):
    model = cg.load(path, "cpu")
    store = model.open_store(path.with_name("features.h5"))
    result = model.ground(store.read("clip0_segment_00"), "a red dog")
    for name, expected in read_json(path.with_name("expected.json"))[path.stem].items():
        assert_allclose(result.distributions[name][-1], expected, atol=1e-5)
    assert ExtractorSettings.from_json(model.module.schema.layout.extractor).names == (
        "dog",
        "ball",
    )


@each_checkpoint
def test_a_stored_run_resumes(cli, tmp_path, path):
    flags = ["--data.root", path.parent, "--trainer.max_epochs=3", "--trainer.accelerator=cpu"]
    cli("fit", "--ckpt_path", path, *flags)
    assert load(tmp_path)["global_step"] == 3
