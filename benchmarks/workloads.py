"""Random batches and networks at the paper's sizes."""

from dataclasses import dataclass

import torch

from cvae_grounding.core.batch import END, NO_CLASS, Batch, Captions, Visual
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.detector import Detector
from cvae_grounding.model.network import Network
from cvae_grounding.model.posterior import LSTMPosterior

MAX_LENGTH = 20


@dataclass(frozen=True)
class Workload:
    """One dataset's sizes.

    Attributes:
        cells: Grid cells, or the frame features of a segment of average length.
        classes: Rows of the detector's classifier. With none, the model is YouCook2's.
        length: The mean words a caption, before the cut at MAX_LENGTH.
        cpu_batch: Small enough for the transcription to fit a laptop.
        gpu_batch: The paper's.
    """

    layout: FeatureLayout
    regions: int
    frames: int
    cells: int
    captions: int
    words: int
    classes: int
    length: float
    cpu_batch: int
    gpu_batch: int

    def network(self) -> Network:
        torch.manual_seed(0)
        word_classes = tuple(w if 0 < w < self.classes else NO_CLASS for w in range(self.words))
        sizes = DataSizes(self.layout, word_classes, self.classes)
        if not self.classes:
            architecture = Architecture(decoder="one_lstm", class_scores=False)
            return Network(architecture, sizes, LSTMPosterior(score="concat", gamma=0), None)
        width = self.layout.region_width
        classes = torch.randn(self.classes, width) / width**0.5, torch.zeros(self.classes)
        fc7 = torch.randn(width, width) / width**0.5, torch.zeros(width)
        return Network(Architecture(), sizes, LSTMPosterior(), Detector(classes, fc7))

    def batch(self, size: int) -> Batch:
        torch.manual_seed(1)
        layout, regions = self.layout, (size, self.regions)

        def features(*shape: int) -> torch.Tensor | None:
            return torch.rand(shape, dtype=torch.float16) if shape[-1] else None

        visual = Visual(
            regions=torch.rand(*regions, layout.region_width, dtype=torch.float16),
            mask=torch.ones(regions, dtype=torch.bool),
            boxes=torch.rand(*regions, 4).sort().values * 500,
            sizes=torch.full((size, 2), 500.0),
            frames=(torch.arange(self.regions) * self.frames // self.regions).repeat(size, 1),
            frame_counts=torch.full((size,), self.frames),
            global_feature=features(size, layout.global_width),
            grid=features(size, self.cells, layout.grid_width),
            grid_mask=torch.ones(size, self.cells, dtype=torch.bool) if self.cells else None,
            positions=torch.rand(size, 4) if layout.positions else None,
        )
        # Evenly spaced quantiles of a log-normal: caption lengths vary by about 40%.
        count = size * self.captions
        spread = torch.special.ndtri((torch.randperm(count) + 0.5) / count).view(size, -1)
        lengths = (self.length * (0.4 * spread - 0.08).exp()).round().clamp(
            1, MAX_LENGTH
        ).long() + 1
        words = torch.randint(1, self.words, (*lengths.shape, int(lengths.max())))
        words[torch.arange(words.shape[-1]) >= lengths[..., None] - 1] = END
        classes = torch.where((words > 0) & (words < self.classes), words, NO_CLASS)
        return Batch((), visual, Captions.of(words, classes, lengths))


_SEGMENTS = {"video": True, "positions": True}
WORKLOADS = {
    "flickr30k": Workload(FeatureLayout(2048, 2048, 2048), 100, 1, 256, 5, 8639, 481, 12.4, 8, 40),
    "activitynet": Workload(
        FeatureLayout(2048, 3072, 3072, **_SEGMENTS), 1000, 10, 72, 1, 4905, 432, 13.5, 4, 60
    ),
    "youcook2": Workload(
        FeatureLayout(4096, 3072, **_SEGMENTS), 100, 5, 0, 1, 1009, 0, 8.8, 16, 80
    ),
}
