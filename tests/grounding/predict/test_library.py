import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from pytorch_lightning import Trainer

import cvae_grounding as cg
from cvae_grounding.training.checkpoint import KEY
from tests.media import draw_picture, frame_number
from tests.training.runs import last

SENTENCE = "A star, and two Circles!"


@pytest.fixture
def model(demo):
    return cg.load(demo[0], "cpu")


@pytest.fixture
def features(demo):
    return cg.FeatureStore(demo[1] / "features.h5").read("test-0000")


def test_importing_and_asking_for_help_load_nothing_heavy():
    script = """
import sys, cvae_grounding
assert "load" in dir(cvae_grounding) and not {"numpy", "torch", "PIL"} & set(sys.modules)
from cvae_grounding.cli import predict
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_every_public_name_exists():
    assert [getattr(cg, name).__name__ for name in cg.__all__] == cg.__all__
    assert not hasattr(cg, "nothing")


def test_words_get_the_likeliest_region(model, features):
    result = model.ground(features, SENTENCE)
    assert result.text == "a star and two circles"
    assert [(word.position, word.label) for word in result.words] == [(1, "star"), (4, "circle")]
    assert list(result.distributions) == ["p", "q", "posterior", "rule"]
    for rows in result.distributions.values():
        assert rows.shape == (5, len(features.boxes))
        np.testing.assert_allclose(rows.sum(1), 1, atol=1e-5)
    for word in result.words:
        chances = result.distributions["q"][word.position]
        assert word.box == tuple(features.boxes[chances.argmax()])
        assert word.probability == pytest.approx(chances.max(), abs=1e-6)
    assert "circles: [" in repr(result)
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_only_the_prior_is_blind_to_the_word(model, features):
    star, flag = (model.ground(features, f"a {word}").distributions for word in ("star", "flag"))
    same = {name for name in star if np.allclose(star[name][1], flag[name][1], atol=1e-7)}
    assert same == {"p"}


def test_captions_and_boxes_are_those_of_test(cli, demo, model, features, tmp_path):
    cli("test", "--ckpt_path", demo[0], "--java=false", "--output_dir=out")
    captions = json.loads((tmp_path / "out/captions.json").read_text())
    assert model.caption(features).text == captions[0]["caption"]
    rows = map(json.loads, (demo[1] / "captions.jsonl").read_text().splitlines())
    sentence = next(row["caption"] for row in rows if row["id"] == "test-0000")
    tested = json.loads((tmp_path / "out/grounding-gt.json").read_text())["results"]["test-0000"][0]
    assert [list(word.box) for word in model.ground(features, sentence).words] == tested["bbox"]


def test_options_replace_the_saved_ones(demo, features):
    model = cg.load(demo[0], grounding=cg.Grounding("p"), decoding=cg.Decoding(max_length=2))
    found = model.ground(features, SENTENCE).distributions
    np.testing.assert_allclose(found["rule"], found["p"], atol=1e-6)
    assert len(model.caption(features).tokens) <= 2


def test_gvd_grd_is_attention_times_the_exponentiated_class_logit(config, trained):
    model = cg.load(last(trained), "cpu", grounding=cg.Grounding("p", class_weight=1.0))
    store = model.open_store(config.parent / "data/features.h5")
    features = store.read(min(store.ids))
    found = model.ground(features, f"a {model.classes[1]}").distributions
    with torch.no_grad():
        _, logits = model.module.network.encoder.detector(torch.tensor(features.regions).float())
    expected = found["p"][1] * logits[:, 1].exp().numpy()
    np.testing.assert_allclose(found["rule"][1], expected / expected.sum(), atol=1e-5)


def test_the_checkpoints_min_score_applies(demo, features, tmp_path):
    checkpoint = torch.load(demo[0])
    checkpoint[KEY]["config"]["data"]["init_args"]["min_score"] = 0.5
    torch.save(checkpoint, tmp_path / "strict.ckpt")
    scored = replace(features, scores=np.array([0.1, 0.9, 0.5, 0.7, 0.2, 0.3]))
    result = cg.load(tmp_path / "strict.ckpt").ground(scored, SENTENCE)
    np.testing.assert_array_equal(result.boxes, features.boxes[[1, 3]])


def test_a_module_in_memory_grounds_without_dropout_and_keeps_its_mode(demo, features):
    shape = cg.Architecture(width=8, embedding=8, attention=8, class_scores=False)
    module = cg.GroundingModule(shape, cg.LSTMPosterior(gamma=0))
    with pytest.raises(cg.InputError, match="no trained model"):
        cg.Grounder(module)
    trainer = Trainer(barebones=True, max_steps=1, limit_val_batches=0, accelerator="cpu")
    trainer.fit(module, datamodule=cg.DemoDataModule(demo[1], scenes=32, min_score=0.25))
    model = cg.Grounder(module)
    first, second = (model.ground(features, SENTENCE).distributions["q"] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert model.min_score == 0.25
    assert all(part.training for part in module.modules())


@pytest.mark.parametrize(
    ("sentence", "message"),
    [("it is nice", "no word.*circle, square"), ("", "no word"), ("star " * 1001, "1,001 words")],
)
def test_a_sentence_that_cannot_be_grounded(model, features, sentence, message):
    with pytest.raises(cg.InputError, match=message):
        model.ground(features, sentence)


def test_sources_that_cannot_be_used(demo, model, features):
    picture = demo[1] / "pictures/test-0000.png"
    for arguments, message in [
        ([picture], "cannot read pictures.*feature store"),
        ([replace(features, regions=features.regions[:, :9])], "width 9, but the model needs"),
        ([replace(features, regions=features.regions * np.nan)], "NaN"),
        ([replace(features, boxes=features.boxes[:2])], "6 regions"),
        ([features, "absent.png"], "no such file"),
        ([picture, picture], "only with features"),
        ([{"a": picture}], "dict is not a picture"),
    ]:
        with pytest.raises(cg.InputError, match=message):
            model.caption(*arguments)


def test_stores_are_checked(model, features, tmp_path):
    with cg.StoreWriter(tmp_path / "other.h5", "another detector") as store:
        store.add("a", features)
    with pytest.raises(cg.InputError, match="its provenance is 'another detector'"):
        model.open_store(tmp_path / "other.h5")
    with cg.StoreWriter(tmp_path / "narrow.h5", "another detector") as store:
        store.add("a", replace(features, regions=features.regions[:, :9]))
    with pytest.raises(cg.InputError, match=r"narrow\.h5.*width 9"):
        model.open_store(tmp_path / "narrow.h5")


def test_a_path_an_image_and_stored_features_agree(photos):
    model, path = cg.load(photos[0], "cpu"), photos[1] / "photos/a.png"
    stored = model.open_store(photos[1] / "features.h5").read("a")
    first, *others = (model.ground(s, "a dog") for s in (stored, str(path), Image.open(path)))
    for other in others:
        assert other.size == first.size == (96, 64)
        np.testing.assert_allclose(other.boxes, first.boxes, atol=0.1)
        np.testing.assert_allclose(other.distributions["q"], first.distributions["q"], atol=0.01)


def test_an_image_in_memory_is_turned_upright(photos, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    draw_picture().convert("L").save(tmp_path / "turned.jpg", exif=exif)
    assert cg.load(photos[0]).caption(Image.open(tmp_path / "turned.jpg")).size == (64, 96)


def test_a_stored_segment_shows_the_frames_that_were_extracted(videos):
    model, path = cg.load(videos[0], "cpu"), videos[1] / "photos/a.mp4"
    stored = model.open_store(videos[1] / "features.h5").read("a_segment_00")
    second_half = replace(stored, position=np.array([1, 2, 0.5, 1]), timing=None)
    for result, numbers in [
        (model.ground(path, "a dog"), range(1, 20, 2)),
        (model.ground(stored, "a dog", path), range(1, 20, 2)),
        (model.ground(second_half, "a dog", path), range(10, 20)),
    ]:
        shown = [frame_number(result.pictures.picture(frame, (64, 48))) for frame in range(10)]
        assert shown == list(numbers)
