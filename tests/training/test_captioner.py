"""`own-data.yaml` with appearance: the pretrained decoder, and the choice of a caption."""

import shutil
from contextlib import chdir
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import cvae_grounding as cg
from cvae_grounding.cli import main
from cvae_grounding.features.extraction.settings import DEFAULT_LANGUAGE_MODEL
from cvae_grounding.features.extraction.siglip_text import siglip_text
from cvae_grounding.grounding.confidence import logistic
from cvae_grounding.model.network import evaluating
from tests.media import DETECTOR_SIZE, write_pictures, write_video
from tests.training.runs import last, load, quiet_trainer, read_json

FIT = ("fit", "--config=own-data.yaml", "--trainer.accelerator=cpu", "--data.min_count=1")
SMALL = ("--model.architecture.width=16", "--model.optimisation.learning_rate=0.1")
CAPTIONS = ("a quokka is asleep", "a dog is near a quokka", "two dogs chase a quokka")
NAMES = "abcdefgh"


@pytest.fixture(scope="module")
def root(tmp_path_factory, detector, whole_siglip):
    folder = tmp_path_factory.mktemp("described")
    write_pictures(folder / "photos", [f"{name}.png" for name in NAMES])
    splits = ["train"] * 5 + ["val", "test", "test"]
    rows = (f"{n},{s},{text}\n" for n, s in zip(NAMES, splits, strict=True) for text in CAPTIONS)
    (folder / "captions.csv").write_text("id,split,caption\n" + "".join(rows))
    tiny = f"--detector={detector}", f"--size={DETECTOR_SIZE}", "--regions=3", "--device=cpu"
    with chdir(folder):
        for store, more in (("features", [f"--appearance={whole_siglip}"]), ("plain", [])):
            assert main(["extract", "photos", f"--output={store}.h5", *tiny, *more]) == 0
    return folder


@pytest.fixture(scope="module")
def checkpoint(root, gpt2):
    flags = f"--data.root={root}", f"--model.architecture.language_model={gpt2}"
    with chdir(root):
        assert main([*FIT, *SMALL, *flags, "--trainer.max_epochs=14"]) == 0
    return last(root / "runs")


def planned(cli, root, *flags):
    return yaml.safe_load(cli(*FIT, f"--data.root={root}", *flags, "--print_config").out)["model"]


def test_english_with_appearance_gets_the_pretrained_decoder_and_no_blocking_rules(cli, root):
    model = planned(cli, root)
    assert model["architecture"]["language_model"] == DEFAULT_LANGUAGE_MODEL
    assert model["architecture"]["match_words"]
    assert model["optimisation"]["captioner_rate"] < 1
    assert not any(
        model["decoding"][n] for n in ("block_repeats", "block_dangling", "repeat_penalty")
    )


@pytest.mark.parametrize(
    "flag",
    [
        "--data.features=plain.h5",
        "--data.language=other",
        "--model.architecture.use_appearance=false",
    ],
)
def test_anything_else_gets_the_lstm_with_its_rules(cli, root, tmp_path, flag):
    (tmp_path / "classes.txt").write_text("dog")
    model = planned(cli, root, flag, f"--data.classes={tmp_path / 'classes.txt'}")
    assert model["architecture"]["language_model"] is None
    assert not model["architecture"]["match_words"]
    assert model["optimisation"]["captioner_rate"] == 1
    assert model["decoding"]["block_repeats"]


def test_it_learns_the_users_own_words_and_is_scored_on_them(cli, root, checkpoint):
    cli("test", f"--ckpt_path={checkpoint}", "--java=false", "--output_dir=out")
    written = [row["caption"] for row in read_json("out/captions.json")]
    assert set(written) <= set(CAPTIONS)
    assert read_json("out/metrics.json")["absent_phrases"] == 0
    assert cg.load(checkpoint, "cpu").caption(root / "photos/g.png").text == written[0]


def test_a_run_goes_on_and_can_be_fine_tuned(cli, root, checkpoint):
    cli("fit", f"--ckpt_path={shutil.copy(checkpoint, '.')}", "--trainer.max_epochs=15")
    assert load("runs")["epoch"] == 14
    tuning = f"--model.init_from={checkpoint}", "--trainer.default_root_dir=tuned"
    cli(*FIT, *tuning, "--trainer.max_epochs=1")
    tuned = cg.load(last("tuned"), "cpu").module
    assert tuned.schema.gpt2.width == 12
    assert not tuned.decoding.block_repeats


def test_the_checks_choose_the_beam_that_the_picture_bears_out_best(root, checkpoint):
    module = cg.GroundingModule.load_from_checkpoint(checkpoint)
    data = cg.CaptionsDataModule(root)
    data.schema, pipeline = module.schema, module.pipeline()
    read = siglip_text(module.schema.layout.extractor, torch.device("cpu"))
    with evaluating(module):
        scene = pipeline.encode(data.training_sample().visual)
        words, _ = module.decoding.candidates(module.network, scene)
        for b, beams in enumerate(words.tolist()):
            texts = [cg.Sentence(module.schema.vocabulary.decode(ids)) for ids in beams]
            one = pipeline.encode(scene.visual.map(lambda tensor, b=b: tensor[b : b + 1]))
            cues = (
                pipeline.presence_cues(pipeline.read(one.visual, one, [[text]]), module.grounding)
                for text in texts
            )
            absence = [(1 - logistic(module.calibration.presence, c.T)).sum() for c in cues]
            match = (
                read([" ".join(t.tokens) for t in texts]) @ one.visual.global_appearance[0].float()
            )
            costs = {"presence_weight": np.array(absence), "match_weight": -match.numpy()}
            for (name, cost), sign in product(costs.items(), (1, -1)):
                decoding = replace(module.decoding, **{name: sign * 1e6})
                (found,) = replace(pipeline, decoding=decoding).write(scene)[b]
                index = [text.tokens for text in texts].index(found.tokens)
                assert sign * cost[index] == pytest.approx(min(sign * cost), abs=1e-4)
                assert np.ptp(cost) > 1e-3


def test_options_that_cannot_work_are_refused_before_training(cli, root):
    plain = *FIT, f"--data.root={root}", "--data.features=plain.h5"
    said = cli(*plain, "--model.architecture.match_words=true", status=2).err
    assert "extract --appearance" in said
    Path("empty").mkdir()
    said = cli(*plain, "--model.architecture.language_model=empty", status=2).err
    assert "architecture.language_model" in said
    assert not list(Path().glob("runs/*"))


def test_the_captioner_learns_at_its_share_of_the_rate_and_q_at_the_whole(checkpoint):
    module = cg.GroundingModule.load_from_checkpoint(checkpoint)
    module.trainer = quiet_trainer()
    groups = module.configure_optimizers()["optimizer"].param_groups
    rates = {weight: group["lr"] for group in groups for weight in group["params"]}
    assert rates[module.posterior.terms] == pytest.approx(0.1)
    assert rates[module.network.fluency.weight] == pytest.approx(0.1 * 0.2)
    assert len(rates) == sum(weight.requires_grad for weight in module.parameters())


def test_it_trains_on_videos_and_in_bfloat16(cli, extract, whole_siglip, gpt2, tmp_path):
    for name in "abcd":
        write_video(tmp_path / "videos" / f"{name}.mp4", seconds=2)
    Path("captions.csv").write_text("id,caption\n" + "".join(f"{n},a quokka\n" for n in "abcd"))
    extract("videos", "--appearance", whole_siglip)
    flags = "--data.root=.", f"--model.architecture.language_model={gpt2}"
    cli(*FIT, *SMALL, *flags, "--trainer.max_epochs=7", "--trainer.precision=bf16-mixed")
    assert cg.load(last("runs"), "cpu").caption("videos/a.mp4").text == "a quokka"
