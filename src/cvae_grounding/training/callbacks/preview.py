"""A first look at what a trained model writes."""

import logging
from typing import Any

from pytorch_lightning import Callback, Trainer

from cvae_grounding.core.errors import counted
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.training.module import GroundingModule

log = logging.getLogger(__name__)

_SHOWN = 5
# Between two runs of the LSTM alone on Flickr8k: CIDEr is 25 with 250 captions, 41 with 1,000.
_FEW_CAPTIONS = 500


class CaptionPreview(Callback):
    """After training, prints a few val samples' captions, and says if there was little data."""

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        if captions := _val_captions(pl_module):
            print("Captions of some val samples, which the model has not trained on:")
            for sample_id, caption in captions.items():
                print(f"  {printable(sample_id)}: {printable(caption)}")
        count = sum(len(sample.sentences) for sample in pl_module.data.usable("train"))
        if count < _FEW_CAPTIONS and pl_module.init_from is None:
            log.info(
                f"With {counted(count, 'training caption')}, there is too little data to expect "
                "sentences that fit a picture. For those, bring 1,000 captions or more. Grounding "
                "needs far fewer if the features come with their detector's classifier."
            )


def _val_captions(module: GroundingModule) -> dict[str, str]:
    """Of samples spread evenly over the split."""
    data, captions = module.data, {}
    samples = data.usable("val")
    for index in sorted({part * len(samples) // _SHOWN for part in range(_SHOWN) if samples}):
        (result,) = module.pipeline().results(data.visual_of(samples[index]), None, [Frames()])
        captions[samples[index].id] = result.text
    return captions


def printable(text: str) -> str:
    """A terminal would obey the control characters in a file's name."""
    return text if text.isprintable() else ascii(text)
