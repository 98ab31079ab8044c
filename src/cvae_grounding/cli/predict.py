"""`cvae-ground predict`: captions and boxes for pictures, videos or a feature store."""

from pathlib import Path

import cvae_grounding
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.signals import exiting_on_sigterm
from cvae_grounding.core.limits import check_confidence, check_fps, check_top
from cvae_grounding.core.predictions import INSTANCE_CONFIDENCE
from cvae_grounding.training import runs


def predict(
    inputs: list[Path],
    *,
    ckpt_path: Path | None = None,
    untrained: bool = False,
    caption: str | None = None,
    captions: Path | None = None,
    classes: Path | None = None,
    top: int | None = None,
    fields: str | None = None,
    phrases: bool = False,
    output_dir: Path = Path("predictions"),
    overwrite: bool = False,
    min_confidence: float | None = None,
    least_confident_first: bool = False,
    fps: float | None = None,
    no_mp4: bool = False,
    pictures: Path | None = None,
    device: str | None = None,
    detector: str | None = None,
) -> str:
    """Caption and ground pictures or videos, ground given captions, or find given classes.

    Args:
        inputs: Pictures, videos, folders of them, or feature stores (.h5).
        ckpt_path: The model. The default is the latest run's.
        untrained: Ground with the detector alone, with no model.
        caption: Ground this sentence in every input, instead of writing captions.
        captions: Or ground each caption of this file in its own picture. Any that `fit` reads.
        classes: Or find every instance of the classes in this file: one a line, COCO or data.yaml.
        top: With --caption, keep only so many pictures or moments: the best, best first.
        fields: The captions file's fields, as MEANING=FIELD,..., if their names do not tell.
        phrases: Ground every phrase, with a model that was trained to ground single words.
        output_dir: For predictions.jsonl, overlays/ and report.html.
        overwrite: Delete earlier results there, instead of keeping them.
        min_confidence: Leave out boxes whose chance of being right is less, such as 0.7. The
            default keeps all, and with --classes those from 0.25.
        least_confident_first: Fill the report with the captions that have the most doubtful boxes.
        fps: Frames to look at in each second of a video. The default is 2, or as in training.
        no_mp4: Do not write videos with their boxes.
        pictures: The folder of pictures or videos behind a store, to draw on.
        device: A torch device. The default is the GPU if there is one.
        detector: For --untrained, an OWL-ViT or OWLv2. The default is the first store's.
    """
    has_captions = caption is not None or captions is not None
    for is_wrong, message in (
        (untrained and ckpt_path, "--untrained does not go with --ckpt_path. Leave one out."),
        (caption is not None and captions, "--caption does not go with --captions. Leave one out."),
        (classes and has_captions, "--classes does not go with captions. Leave one out."),
        (
            untrained and not (has_captions or classes),
            "--untrained has no captioner. Give it words with --caption, --captions or --classes.",
        ),
        (detector and not untrained, "--detector goes only with --untrained. Add that."),
        (top is not None and caption is None, "--top goes only with --caption. Add that."),
        (
            top and least_confident_first,
            "--top has its own order. Leave --least_confident_first out.",
        ),
        (fields and not captions, "--fields goes only with --captions. Add that."),
    ):
        if is_wrong:
            raise InputError(message)
    if min_confidence is None:
        min_confidence = INSTANCE_CONFIDENCE if classes else 0.0
    check_confidence(min_confidence, "--min_confidence")
    check_fps(fps)
    if top is not None:
        check_top(top, "--top")
    if not untrained and (ckpt_path := ckpt_path or runs.latest_checkpoint(None)) is None:
        raise InputError(
            f"{runs.DEFAULT_ROOT}: no trained run. Run `cvae-ground fit` first, name a checkpoint "
            "with --ckpt_path, or pass --untrained."
        )

    # Only now, as these import torch.
    from cvae_grounding.grounding.grounder import reader_of
    from cvae_grounding.grounding.predict.inputs import is_store
    from cvae_grounding.grounding.predict.job import predict_all
    from cvae_grounding.grounding.predict.output import Output
    from cvae_grounding.outputs.exporting.categories import Categories

    if fps and all(map(is_store, inputs)):
        raise InputError(
            f"{inputs[0]}: a store has its frames already. Give --fps to `cvae-ground extract`, or "
            "predict on the videos themselves."
        )
    categories = Categories(classes) if classes else None
    mp4 = not (no_mp4 or top)  # it would hold all of each video for a moment of it
    output = Output(output_dir, pictures, min_confidence, least_confident_first, mp4, overwrite)
    if ckpt_path:
        model = cvae_grounding.load(ckpt_path, device, phrases)
    elif detector:
        settings = cvae_grounding.ExtractorSettings(detector=detector)
        model = cvae_grounding.untrained(cvae_grounding.Extractor(settings, device))
    else:
        model = cvae_grounding.untrained(next(filter(is_store, inputs), None), device)
    output.language, reader_of(model).fps = model.language, fps
    print(f"Predicting with {ckpt_path or 'the untrained detector'}")
    with exiting_on_sigterm():
        predict_all(model, inputs, caption, captions, fields, categories, output, top)
    return str(output)
