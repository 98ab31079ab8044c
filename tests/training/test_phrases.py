"""Training by phrase, in a made-up world whose detector knows a few English nouns and no colour."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from pytorch_lightning import Trainer
from torch.testing import assert_close

import cvae_grounding as cg
from cvae_grounding.cli import main
from cvae_grounding.features.extraction import text_encoder
from tests.media import write_pictures
from tests.training.runs import SMALL, forked, last, load, logged, read_json

CLASSES = ("dog", "ball", "car", "tree", "boat", "horse", "chair", "lamp", "cake", "kite")
GERMAN = ("Hund", "Ball", "Wagen", "Baum", "Kahn", "Esel", "Stuhl", "Schirm", "Kuchen", "Ballon")
JARGON = ("dog", "flange", *CLASSES[2:])
COLOURS = ("red", "blue")
BOXES = [[25 * place, 0, 25 * place + 20, 20] for place in range(4)]
QUICK = "--trainer.max_epochs=2", "--data.batch_size=16", "--model.optimisation.learning_rate=0.04"
FIT = ("fit", "--config=own-data.yaml", "--data.root=.", *QUICK, *SMALL)
NO_NOISE = [f"--model.architecture.{name}=0" for name in ("dropout", "input_dropout")]
NO_NOISE += ["--model.posterior.noise=0"]
TEST = ("test", "--java=false", "--output_dir=out")


def english(names):
    def caption(first, second, colour):
        return f"a {COLOURS[colour]} {names[first]}", " looks at ", f"a {names[second]}"

    return caption


def german(first, second, colour):
    return f"Ein {GERMAN[first]}", " steht neben ", f"einem {GERMAN[second]}"


def write_world(folder, caption, twins=False, pictures=300, provenance="made up"):
    """Each picture has four things, and its caption names two. With `twins`, the first has a
    double in the other colour, but not in training."""
    rng, rows = np.random.default_rng(0), []
    weight = np.eye(len(CLASSES), len(CLASSES) + len(COLOURS))
    with cg.StoreWriter(folder / "features.h5", provenance) as store:
        store.add_classifier(cg.Classifier(CLASSES, weight, np.zeros(len(CLASSES))))
        for number in range(pictures):
            kinds, colours = rng.permutation(len(CLASSES))[:4], rng.integers(2, size=4)
            if twins and number % 10 < 2:
                kinds[3], colours[3] = kinds[0], 1 - colours[0]
            regions = np.hstack([6 * np.eye(len(CLASSES))[kinds], 3 * np.eye(2)[colours]])
            boxes = rng.permutation(BOXES)
            noisy, order = regions + 0.02 * rng.normal(size=regions.shape), rng.permutation(4)
            store.add(str(number), cg.Features((100, 30), boxes[order], noisy[order]))
            first, link, second = caption(kinds[0], kinds[1], colours[0])
            text = first + link + second
            spans = [0, len(first)], [len(first + link), len(text)]
            phrases = [{"span": span, "box": boxes[n].tolist()} for n, span in enumerate(spans)]
            split = ("test", "val", *["train"] * 8)[number % 10]
            rows.append({"id": str(number), "split": split, "caption": text, "phrases": phrases})
    write_rows(folder, rows)
    return rows


def write_rows(folder, rows):
    (folder / "captions.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def weights(folder="runs"):
    return load(folder)["state_dict"]


def accuracy(cli, *flags):
    cli(*TEST, *flags)
    return read_json("out/metrics.json")["phrase_accuracy"]


@pytest.fixture(scope="module")
def coloured(tmp_path_factory):
    rows = write_world(folder := tmp_path_factory.mktemp("world"), english(CLASSES), True, 600)
    with chdir(folder):
        assert main(list(FIT)) == 0
    return folder, rows


def test_captions_teach_colours_and_test_shows_what_that_bought(cli, coloured):
    output = cli(*TEST, "--ckpt_path", last(coloured[0]), "--report")
    scores = read_json("out/metrics.json")
    assert scores["untrained_phrase_accuracy"] < 0.85 < 0.95 < scores["phrase_accuracy"]
    assert scores["accuracy_per_word"] == pytest.approx(scores["phrase_accuracy"])
    assert scores["phrases_found"] == 1
    assert f"{scores['untrained_phrase_accuracy']:.1%} without training" in output.out
    assert ">a red " in Path("out/report.html").read_text()


def test_no_box_or_given_phrase_reaches_training(cli, tmp_path, coloured):
    folder, rows = coloured
    shutil.copy(folder / "features.h5", tmp_path)
    write_rows(tmp_path, [{key: row[key] for key in ("id", "split", "caption")} for row in rows])
    cli(*FIT)
    assert_close(weights(), weights(folder), rtol=0, atol=0)


def test_two_processes_learn_what_one_does(cli, tmp_path):
    """The last batch has one picture, so the second process gets none of it."""
    write_world(tmp_path, english(JARGON), pictures=43)
    flags = *FIT, *NO_NOISE, "--data.batch_size=8", "--trainer.log_every_n_steps=1"
    forked(*flags, "--trainer.default_root_dir=two", cwd=tmp_path, processes=2)
    cli(*flags, "--trainer.default_root_dir=one")
    for term in ("train/ce", "train/posterior", "train/penalty", "train/prior", "val/ce"):
        assert logged("two", term) == pytest.approx(logged("one", term), rel=1e-3)
    assert len(logged("one", "train/posterior")) == 10
    features = cg.FeatureStore("features.h5").read("0")
    one, two = (cg.load(last(run)).ground(features, "a red flange") for run in ("one", "two"))
    assert one.distributions["q"][2].std() > 0.004
    assert_close(two.distributions, one.distributions, rtol=0, atol=1e-3)


def test_a_stopped_run_resumes_to_the_same_weights(cli, coloured):
    cli(*FIT, f"--data.root={coloured[0]}", "--trainer.max_steps=40")
    cli("fit", "--resume", "--trainer.max_steps=-1")
    assert_close(weights(), weights(coloured[0]), rtol=0, atol=0)


def test_the_boxes_are_those_of_the_posterior(cli, tmp_path):
    """For validation, `test`, `Trainer.predict` and `Grounder` alike."""
    rows = write_world(tmp_path, english(CLASSES), pictures=50)
    posterior = "--model.posterior=tests.training.plugins.Leftmost"
    cli(*FIT, posterior, "--trainer.max_epochs=1")
    at_left = [p["box"] == BOXES[0] for row in rows[1::10] for p in row["phrases"]]
    assert 0 < np.mean(at_left) < 1
    assert logged("runs", "val/phrase_accuracy") == [pytest.approx(np.mean(at_left))]
    assert accuracy(cli, "--data.test_split=val") == pytest.approx(np.mean(at_left))
    assert read_json("out/metrics.json")["untrained_phrase_accuracy"] == 1

    model = cg.load(last("runs"))
    result = model.ground(model.open_store("features.h5").read("0"), rows[0]["caption"])
    trainer = Trainer(logger=False, accelerator="cpu", enable_progress_bar=False)
    (batch,) = trainer.predict(
        cg.GroundingModule.load_from_checkpoint(last("runs")), datamodule=cg.CaptionsDataModule(".")
    )
    for caption in (result, *batch.given["0"]):
        assert [list(word.box) for word in caption.words] == [BOXES[0]] * 2


def test_a_noun_that_no_caption_had_gets_a_box(coloured):
    model = cg.load(last(coloured[0]))
    features = model.open_store(coloured[0] / "features.h5").read("0")
    result = model.ground(features, "A quokka sleeps")
    assert [(word.phrase, word.label) for word in result.words] == [("A quokka", "quokka")]
    with pytest.raises(cg.InputError, match="has no word that this model can ground"):
        model.ground(features, "It is raining")


def test_a_trades_own_word_is_learnt_as_validation_shows(cli, tmp_path):
    write_world(tmp_path, english(JARGON))
    Path("classes.txt").write_text("\n".join(JARGON))
    output = cli(*FIT, "--trainer.val_check_interval=5", "--data.classes=classes.txt")
    assert "1 of the 10 classes match none" in output.err
    assert "alone: flange. Name a GloVe" in output.err
    curve, contrast = logged("runs", "val/phrase_accuracy"), logged("runs", "val/posterior")
    assert max(logged("runs", "val/untrained_phrase_accuracy")) < curve[-1] == 1
    assert contrast[-1] < contrast[0]


def test_a_word_that_the_detector_misreads_is_learnt_anew(cli, tmp_path):
    write_world(tmp_path, english(("ball", "dog", *CLASSES[2:])))
    cli(*FIT, "--trainer.max_epochs=3")
    assert accuracy(cli) == 1


def test_german(cli, tmp_path):
    write_world(tmp_path, german)
    output = cli(*FIT, "--data.language=de")
    assert "match none" not in output.err
    assert "look like" not in output.err
    assert accuracy(cli) == 1

    model = cg.load(last("runs"))
    assert set(model.classes) == {name.lower() for name in GERMAN}
    features = model.open_store("features.h5").read("0")
    (dog,) = model.ground(features, "Ein Hund").words
    (compound,) = model.ground(features, "Ein Schlittenhund").words
    assert compound.box == dog.box
    (dogs,) = model.ground(features, "Zwei Hunde").words
    assert (dogs.phrase, dogs.label, len(dogs.members)) == ("Zwei Hunde", "hund", 2)


def test_captions_in_another_language_than_the_stated_one_are_refused(cli, tmp_path):
    write_world(tmp_path, german, pictures=30)
    assert "look like German, not English. Pass --data.language de" in cli(*FIT, status=2).err


def test_a_language_without_a_tagger_grounds_the_listed_words(cli, tmp_path):
    names = (
        "chien",
        "balle",
        "auto",
        "arbre",
        "bateau",
        "cheval",
        "chaise",
        "lampe",
        "tarte",
        "cerf",
    )
    write_world(tmp_path, lambda a, b, _: (f"un {names[a]}", " devant ", f"un {names[b]}"))
    assert "--data.classes" in cli(*FIT, "--data.language=other", status=2).err
    Path("classes.txt").write_text("\n".join(names))
    cli(*FIT, "--data.language=other", "--data.classes=classes.txt")
    cli(*TEST)
    scores = read_json("out/metrics.json")
    assert scores["phrase_accuracy"] == scores["phrases_found"] == 1


def test_a_model_of_single_words_is_scored_on_the_phrases_too(cli, tmp_path):
    write_world(tmp_path, english(CLASSES), pictures=50)
    cli(*FIT, "--model.grounding.by=detector")
    assert accuracy(cli) == 1

    cli("fit", "--resume", "--model.grounding.by=phrase", "--trainer.max_epochs=3")
    assert cg.load(last("runs")).grounds_phrases


def test_a_store_whose_text_encoder_is_gone_is_refused(cli, tmp_path, extract, detector):
    moved = shutil.copytree(detector, tmp_path / "moved")
    write_pictures(tmp_path / "photos", [f"{name}.png" for name in "abcd"])
    write_rows(tmp_path, [{"id": name, "caption": "A dog chases a ball"} for name in "abcd"])
    extract("photos", "--detector", moved)
    (moved / "config.json").unlink()
    text_encoder._shared.clear()  # as in a new process
    assert "moved: cannot be loaded" in cli(*FIT, status=2).err


def test_fine_tuning_learns_the_new_datas_words(cli, tmp_path, coloured):
    write_world(tmp_path, english(JARGON))
    cli(*FIT, "--model.init_from", last(coloured[0]))
    assert accuracy(cli) == 1
    before, after = (
        load(run)["cvae_grounding"]["schema"]["terms"] for run in (coloured[0], "runs")
    )
    assert after == (*before, "noun flange")
