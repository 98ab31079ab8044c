"""A checkpoint is data: whole, and unable to name just any code."""

from pathlib import Path

import pytest
import torch
import yaml
from torch.testing import assert_close

import cvae_grounding as cg
from cvae_grounding.training.checkpoint import KEY, read_checkpoint
from tests.training.runs import last, load, quiet_trainer, tiny_data, tiny_module

# Building this makes a file.
MARKER = {"class_path": "logging.FileHandler", "init_args": {"filename": "marker"}}


def holder(**arguments):
    return [{"class_path": "tests.training.plugins.Holder", "init_args": arguments}]


def profiler(**parts):
    return {"class_path": "pytorch_lightning.profilers.PyTorchProfiler", **parts}


def edited(trained, section, **options):
    checkpoint = load(trained)
    checkpoint[KEY]["config"].setdefault(section, {}).update(options)
    torch.save(checkpoint, "edited.ckpt")
    return "--ckpt_path=edited.ckpt"


@pytest.mark.parametrize(
    ("section", "options"),
    [
        ("trainer", {"profiler": profiler(init_args={"table_kwargs": {"x": MARKER}})}),
        ("trainer", {"profiler": profiler(dict_kwargs={"x": MARKER})}),
        ("trainer", {"profiler": yaml.dump(profiler(init_args={"table_kwargs": {"x": MARKER}}))}),
        ("trainer", {"callbacks": [MARKER]}),
        ("trainer", {"callbacks": holder(anything=MARKER)}),
        ("trainer", {"callbacks": holder(anything=[{"deep": MARKER}])}),
        ("trainer", {"callbacks": holder(anything=yaml.dump(yaml.dump(MARKER)))}),
        ("trainer", {"callbacks": holder(hook="os.getcwd")}),
        ("model", {"posterior": MARKER}),
        ("data", MARKER),
    ],
)
def test_a_checkpoint_builds_nothing_but_what_each_place_expects(cli, trained, section, options):
    error = cli("fit", edited(trained, section, **options), status=2).err
    assert "edited.ckpt" in error
    assert error.count("\n") == 1
    assert not Path("marker").exists()


def test_a_checkpoint_cannot_name_a_further_config(cli, trained):
    Path("more.yaml").write_text(yaml.dump({"trainer": {"callbacks": holder(anything=MARKER)}}))
    checkpoint = load(trained)
    checkpoint[KEY]["config"]["config"] = ["more.yaml"]
    torch.save(checkpoint, "edited.ckpt")
    cli("fit", "--ckpt_path=edited.ckpt")
    assert not Path("marker").exists()


def test_a_users_own_classes_resume_and_their_own_config_is_trusted(cli, trained):
    cli("fit", edited(trained, "trainer", callbacks=holder(anything={"a": [1, "b: c"]})))
    Path("mine.yaml").write_text(yaml.dump({"trainer": {"callbacks": holder(anything=MARKER)}}))
    cli("fit", edited(trained, "trainer", callbacks=holder(anything=MARKER)), "-c", "mine.yaml")
    assert Path("marker").exists()


def test_python_builds_only_a_subclass_too(cli, trained):
    edited(trained, "model", posterior=MARKER)
    with pytest.raises(cg.InputError, match="is not a Posterior"):
        cg.load("edited.ckpt")
    assert not Path("marker").exists()


def test_no_flipped_byte_changes_a_checkpoint_in_silence(tmp_path, trained):
    whole, wanted, refused = last(trained).read_bytes(), load(trained), 0
    for place in range(0, len(whole), len(whole) // 150):
        damaged = bytearray(whole)
        damaged[place] ^= 0x10
        (path := tmp_path / f"{place}.ckpt").write_bytes(damaged)
        try:
            found = read_checkpoint(path)
        except cg.InputError:
            refused += 1
        else:  # it lay in padding
            assert_close(found["state_dict"], wanted["state_dict"], rtol=0, atol=0)
            assert found[KEY]["config"] == wanted[KEY]["config"]
    assert refused > 50


def test_a_flipped_weight_is_refused_by_the_command_and_by_a_trainer(cli, config, trained):
    damaged = bytearray(last(trained).read_bytes())
    weights = load(trained)["state_dict"]["network.head.state.weight"]
    damaged[damaged.index(weights.numpy().tobytes())] ^= 1
    Path("bad.ckpt").write_bytes(damaged)
    assert "bad.ckpt: damaged" in cli("test", "--ckpt_path=bad.ckpt", status=2).err
    with pytest.raises(cg.InputError, match=r"bad\.ckpt: damaged"):
        quiet_trainer().validate(tiny_module(), datamodule=tiny_data(config), ckpt_path="bad.ckpt")
