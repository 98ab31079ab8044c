"""Tags, and folders named after their class, are captions."""

from pathlib import Path

import cvae_grounding as cg
from tests.media import write_pictures


def captions(split, **options):
    samples = cg.CaptionsDataModule(".", min_count=1, **options).samples(split)
    return {sample.id: [" ".join(s.tokens) for s in sample.sentences] for sample in samples}


def test_a_folder_names_its_pictures_class_and_split(extract):
    names = ["train/oil_tank/1.png", "train/ship/1.png", "val/ship/2.png", "ship/test/3.png"]
    extract(write_pictures(Path("photos"), names))
    assert [captions(split, captions="photos") for split in ("train", "val", "test")] == [
        {"train/oil_tank/1": ["oil tank"], "train/ship/1": ["ship"]},
        {"val/ship/2": ["ship"]},
        {"ship/test/3": ["ship"]},
    ]


def test_one_folder_is_no_class(cli, extract):
    extract(write_pictures(Path("photos"), ["trip/1.png", "trip/2.png"]))
    fit = "fit", "--config=own-data.yaml", "--data.root=."
    for flags in ([], ["--data.captions=photos"]):
        assert "a folder of pictures for each class" in cli(*fit, *flags, status=2).err


def test_a_column_of_tags(cli, extract):
    extract(write_pictures(Path("photos"), ["a.png", "b.png"]))
    Path("captions.csv").write_text('file,tags,split\na.png,"dog, ball",train\nb.png,ball,val\n')
    assert captions("train") == {"a": ["dog ball"]}
    model = cg.untrained("features.h5")
    result = model.ground(cg.FeatureStore("features.h5").read("a"), "dog, ball")
    assert [word.label for word in result.words] == ["dog", "ball"]
