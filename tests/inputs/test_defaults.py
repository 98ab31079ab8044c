"""The default commands give the right result or refuse, and lose nothing."""

import json
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import Image

import cvae_grounding as cg
from benchmarks.commands import read_lines
from cvae_grounding.grounding.predict.output import Output
from cvae_grounding.outputs.exporting import yolo
from tests.outputs.exporting.lines import line, word
from tests.training.runs import read_json

PREDICT = "predict", "features.h5", "--untrained", "--captions=captions.csv"
EXPORT = "export", "predictions", "--min_confidence=0"  # the tiny detector is never sure
COCO = *EXPORT, "--format=coco", "--output=labels.json"
YOLO = *EXPORT, "--format=yolo", "--output=y"


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@contextmanager
def unchanged(folder="."):
    before = contents(folder)
    yield
    assert contents(folder) == before


@contextmanager
def disk_that_fills_at(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def predicted(case, cli, extract):
    def run(name):
        case(name)
        extract("photos")
        cli(*PREDICT)

    return run


@pytest.fixture
def predict_video(cli, detector):
    def run(video, *args):
        cli("predict", video, "--untrained", "--detector", detector, "--no_mp4", *args)

    return run


@pytest.fixture
def many_lines(case):
    case("yolo-interrupted")
    Path("predictions").mkdir()
    lines = (line(word("a dog"), name=f"p{n}", source="a.jpg") for n in range(100))
    Path("predictions/predictions.jsonl").write_text("\n".join(map(json.dumps, lines)))


def test_a_store_without_captions_trains(case, extract, fit):
    case("fit-crashes-on-default-store")
    extract("photos")
    assert "Saved" in fit().out


def test_a_dataset_finds_its_pictures_from_the_store_even_after_both_have_moved(predicted, cli):
    predicted("yolo-reexport-deletes-pictures")
    cli(*YOLO, "--pictures=photos")
    with unchanged():
        cli(*YOLO)
    assert len(list(Path("y").glob("images/*/*.jpg"))) == 3
    Path("moved").mkdir()
    for name in ("photos", "features.h5"):
        shutil.move(name, "moved")
    cli("predict", "moved/features.h5", *PREDICT[2:])
    cli(*COCO)
    names = [image["file_name"] for image in read_json("labels.json")["images"]]
    assert names == [f"moved/photos/{name}.jpg" for name in "abc"]


def test_corrected_labels_keep_their_pictures_and_classes(predicted, cli):
    predicted("yolo-reexport-breaks-corrections")
    cli(*YOLO)
    Path("y/labels/train/a.txt").write_text("2 0.5 0.5 0.2 0.2\n")
    with unchanged():
        assert "other classes" in cli(*YOLO, "--split=val", "--categories=k.txt", status=2).err


def test_an_interrupted_export_leaves_the_old_dataset(many_lines, cli, monkeypatch):
    cli(*YOLO, "--categories=k1.txt")
    lines = iter(["1 0.5 0.5 0.1 0.1"] * 50)

    def interrupted(*_):
        if (text := next(lines, None)) is None:
            raise KeyboardInterrupt
        return text

    monkeypatch.setattr(yolo, "_line", interrupted)
    with unchanged():
        cli(*YOLO, "--categories=k2.txt", "--overwrite", status=130)


def test_exports_side_by_side_can_both_be_repeated(many_lines):
    jobs = [("coco", "a.json"), ("csv", "b.csv")]
    for _ in range(2):
        with ThreadPoolExecutor(2) as pool:
            summaries = pool.map(lambda job: cg.export("predictions", *job), jobs)
            assert [summary.pictures for summary in summaries] == [100, 100]


def test_a_full_disk_stops_an_export_with_one_line(many_lines, cli):
    with unchanged(), disk_that_fills_at(4096):
        (said,) = cli(*COCO, status=2).err.splitlines()
    assert f"{Path.cwd()}: could not be written" in said


def test_frames_that_a_corrected_file_refers_to_stay(case, cli, predict_video):
    case("coco-frames-replaced")
    predict_video("soup.mp4", "--caption=dog", "--fps=1")
    cli(*COCO)
    before = contents("labels-frames")
    Path("labels.json").rename("corrected.json")
    predict_video("soup.mp4", "--caption=dog", "--fps=4")
    cli(*COCO)
    assert before.items() < contents("labels-frames").items()


def test_an_interrupted_predict_leaves_the_whole_earlier_result(predicted, cli, monkeypatch):
    predicted("predict-interrupted")
    whole, add = Path("predictions/predictions.jsonl").read_bytes(), Output.add

    def interrupted(output, *args):
        add(output, *args)
        raise KeyboardInterrupt

    monkeypatch.setattr(Output, "add", interrupted)
    assert "What was done is in" in cli(*PREDICT, "--overwrite", status=130).err
    assert Path("predictions/predictions.jsonl").read_bytes() == whole
    cli(*PREDICT, "--output_dir=new", status=130)
    assert "has not finished" in cli("export", "new", *COCO[2:], status=2).err
    (partial,) = Path("new").glob("*/*.jsonl")
    assert "in 1 picture" in cli("export", partial, *COCO[2:]).out


def test_a_full_disk_keeps_the_lines_that_are_done(case, cli, extract):
    case("predict-writes-last")
    extract("photos")
    with disk_that_fills_at(1000):
        assert "could not be written" in cli(*PREDICT, status=2).err
    (partial,) = Path("predictions").rglob("*.jsonl")
    assert [own["id"] for own in read_lines(partial)] == ["a"]


@pytest.mark.parametrize("replacement", ["smaller-b.jpg", "photos/c.jpg"])
def test_a_picture_that_has_changed_is_refused(predicted, cli, fit, replacement):
    predicted("picture-changed-after-extract")
    shutil.copy(replacement, "photos/b.jpg")
    with unchanged():
        for command in (PREDICT, (*PREDICT, "--pictures=photos"), COCO, YOLO):
            assert "b.jpg: is not the file" in cli(*command, status=2).err
        assert "b.jpg: is not the file" in fit(status=2).err


def test_times_that_are_not_the_stores_are_refused(case, cli, extract, fit):
    case("times-disagree-with-store")
    extract("videos", "--segments=before.csv", "--fps=2")
    for said in (cli(*PREDICT, status=2), fit(status=2)):
        assert "line 2: is from 4 to 6 s, but 'soup_segment_00'" in said.err
    extract("videos", "--fps=1", "--overwrite")
    Path("captions.csv").write_text("id,start,end,caption\nsoup.mp4,4,6,A dog\n")
    assert "is from 0 to" in cli(*PREDICT, status=2).err


def test_a_name_from_another_folder_is_refused(case, cli, extract, fit, detector):
    case("other-folder-same-name")
    extract("photos/train")
    direct = "predict", "photos/train", *PREDICT[2:], "--detector", detector
    for _ in ("with the other folder", "without it"):
        for said in (cli(*PREDICT, status=2), cli(*direct, status=2), fit(status=2)):
            assert "'val/001.jpg' is in another folder" in said.err
        shutil.rmtree("photos/val", ignore_errors=True)
    for name in ("train/001.jpg", "C:\\Users\\me\\Pictures\\001.jpg"):
        Path("captions.csv").write_text(f"id,caption\n{name},A dog\n")
        cli(*PREDICT)


def test_label_studios_uploads_find_their_pictures(case, cli, detector):
    case("label-studio-names")
    command = "predict", "photos", "--untrained", "--detector", detector, "--captions=export.json"
    cli(*command)
    found = {own["id"]: own["text"] for own in read_lines(Path("predictions/predictions.jsonl"))}
    assert found == {"2": "A blue ball", "1": "A red ball"}
    Path("export.json").write_text(Path("export.json").read_text().replace("-", "-other"))
    assert "`captioning` or `id`" in cli(*command, status=2).err


@pytest.mark.parametrize(("name", "cause"), [("numbered", "a number"), ("indented", "indented")])
def test_categories_that_would_be_misread_are_refused(predicted, cli, name, cause):
    predicted("categories-match-nothing")
    assert cause in cli(*COCO, f"--categories={name}.txt", status=2).err.partition(",")[2]


def test_overlapping_subtitles_share_their_frames(case, cli, predict_video):
    case("overlapping-subtitles-export")
    predict_video("clip.mp4", "--captions=clip.srt", "--fps=1")
    cli(*COCO)
    file = read_json("labels.json")
    assert [image["seconds"] for image in file["images"]] == [0.5, 1.5, 2.5, 3.5]
    phrases = [
        {text for own in file["annotations"] if own["image_id"] == n for text in own["phrases"]}
        for n in range(1, 5)
    ]
    assert phrases == [{"A ball"}, {"A ball", "A box"}, {"A ball", "A box"}, {"A box"}]


def test_a_subtitle_ends_with_its_video(case, predict_video):
    case("subtitle-past-the-end")
    predict_video("clip.mp4", "--captions=clip.srt", "--fps=2")
    (last,) = read_lines(Path("predictions/predictions.jsonl"))[-1]["words"]
    assert [point["seconds"] for point in last["track"]] == [3.25, 3.75]


def test_frames_keep_one_size_when_the_stream_changes_its_own(case, cli, predict_video):
    case("video-changes-size")
    predict_video("call.webm", "--caption=a ball", "--fps=2")
    cli(*COCO)
    images = read_json("labels.json")["images"]
    assert images[-1]["seconds"] > 2
    assert {(own["width"], own["height"]) for own in images} == {(64, 48)}
    assert {Image.open(own["file_name"]).size for own in images} == {(64, 48)}


def test_classes_come_from_the_training_captions_alone(case, extract):
    case("predict-interrupted")  # only its val caption has a cat
    extract("photos", "--captions=captions.csv")
    assert set(cg.FeatureStore("features.h5").classifier().names) == {"ball", "dog", "man"}
    extract("photos", "--overwrite")
    assert set(cg.CaptionsDataModule(".").read_classes()) == {"ball", "dog", "man"}


def test_long_captions_are_trained_on_whole(case, extract):
    case("predict-interrupted")
    extract("photos")
    Path("captions.csv").write_text(f"id,caption\na.jpg,{'a dog and ' * 20}a ball\n")
    batch = next(iter(cg.CaptionsDataModule(".", min_count=1).train_dataloader()))
    assert batch.captions.counts == (63,)  # with the end


def test_a_class_that_the_store_lacks_gets_the_text_encoders_row(case, extract):
    case("predict-interrupted")
    Path("classes.txt").write_text("quokka\ndog")
    extract("photos")
    extract("photos", "--classes=classes.txt", output="named.h5")
    found = cg.CaptionsDataModule(".", classes="classes.txt").schema.classifier.weight
    assert found == pytest.approx(cg.FeatureStore("named.h5").classifier().weight, abs=1e-4)
