"""By default a store keeps every region of a picture, and the best distinct ones come first."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvae_grounding as cg
from cvae_grounding.features.extraction.settings import FEW_REGIONS
from tests.conftest import DETECTOR_SIZE
from tests.media import write_pictures
from tests.training.runs import SMALL, last


@pytest.fixture
def extract_all(cli, detector):
    def run(*args, status=0):
        tiny = "--detector", detector, "--size", 4 * DETECTOR_SIZE, "--device=cpu"
        return cli("extract", *args, *tiny, status=status)

    return run


def test_every_region_is_kept_whatever_the_classes(extract_all, photos):
    Path("classes.txt").write_text("ship")
    extract_all(photos, "--output=all.h5")
    extract_all(photos, "--output=ships.h5", "--classes=classes.txt")
    extract_all(photos, "--output=few.h5", f"--regions={FEW_REGIONS}")
    everything, ships, few = (cg.FeatureStore(f"{n}.h5").read("a") for n in ("all", "ships", "few"))
    assert len(everything.boxes) > FEW_REGIONS >= len(few.boxes)
    assert np.sqrt(len(everything.boxes)).is_integer()  # one for each patch
    assert sorted(everything.boxes.tolist()) == sorted(ships.boxes.tolist())
    assert_allclose(everything.boxes[: len(few.boxes)], few.boxes)
    step = np.abs(few.regions).max() / 127
    assert_allclose(everything.regions[: len(few.boxes)], few.regions, atol=step)
    assert "--regions 32, not all" in extract_all(photos, "--output=few.h5", status=2).err


def test_growing_and_joining_round_nothing_twice(cli, extract_all, photos):
    extract_all(photos, "--output=features.h5")
    before = cg.FeatureStore("features.h5").read("a")
    extract_all(write_pictures(Path("more"), ["z.png"]), "--output=features.h5")
    cli("join", "features.h5", "--output=joined.h5")
    store = cg.FeatureStore("joined.h5")
    assert store.has_steps
    assert_allclose(store.read("a").regions, before.regions, rtol=1e-6)


def test_q_grounds_among_all_and_the_captioner_attends_to_the_first(cli, extract_all, siglip):
    write_pictures(Path("photos"), [f"{name}.png" for name in "abcdef"])
    rows = map(",".join, zip("abcdef", ["a dog", "two balls"] * 3, strict=True))
    Path("captions.csv").write_text("\n".join(["id,caption", *rows]))
    extract_all("photos", "--output=features.h5", "--appearance", siglip)
    cli("fit", "--config=own-data.yaml", "--data.root=.", "--trainer.max_epochs=1", *SMALL)
    features = cg.FeatureStore("features.h5").read("a")
    assert len(features.appearance) == FEW_REGIONS
    model = cg.load(last("runs"))
    for source in (features, "photos/a.png"):
        found = model.ground(source, "a dog").distributions
        assert found["p"].shape == found["rule"].shape == (2, len(features.boxes))
        assert not found["p"][:, FEW_REGIONS:].any()
    backwards = replace(features, regions=features.regions[::-1].copy())
    assert model.ground(backwards, "a dog").distributions["rule"][1].argmax() >= FEW_REGIONS


def test_a_store_without_classes_takes_those_of_later_captions(extract, photos):
    extract(photos)
    Path("captions.csv").write_text("id,caption,split\na,A dog near a flange,train\n")
    schema = cg.CaptionsDataModule(".", min_count=1).schema
    assert schema.vocabulary.classes == ("dog", "flange")
    assert schema.classifier.weight.any(1).all()
