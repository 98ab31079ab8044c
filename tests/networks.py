"""Tiny random networks and ragged batches, in float64 so that comparisons can be tight."""

from dataclasses import replace
from functools import partial

import torch

from cvae_grounding.core.batch import END, NO_CLASS, NO_PHRASE, Batch, Captions, Queries, Visual
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.samples import Which
from cvae_grounding.features.extraction.gpt2 import Gpt2, caption_reader
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.detector import Detector
from cvae_grounding.model.fluency import Fluency
from cvae_grounding.model.network import Network
from cvae_grounding.model.posterior import LSTMPosterior

PICTURES = FeatureLayout(region_width=7, global_width=5, grid_width=3)
VIDEO = FeatureLayout(region_width=7, global_width=5, grid_width=3, video=True, positions=True)
BARE = FeatureLayout(region_width=7)
WORD_CLASSES = (NO_CLASS, 0, 1, 1, NO_CLASS, 2, NO_CLASS, NO_CLASS)
DESCRIBED = FeatureLayout(region_width=7, appearance_width=6)
WORDS = ("<eos>", "dog", "cat", "cats", "a", "ball", "with", "UNK")
ARTICLE, LINK = 4, 6


def tiny_network(
    layout=PICTURES,
    posterior=None,
    fc7=True,
    words=WORD_CLASSES,
    seed=0,
    fluency=None,
    **architecture,
):
    torch.manual_seed(seed)
    architecture = {
        "width": 8,
        "embedding": 4,
        "attention": 6,
        "box_embedding": 3,
        "dropout": 0,
    } | architecture
    hidden = (torch.randn(6, 7), torch.randn(6)) if fc7 else None
    detector = Detector((torch.randn(3, 6 if fc7 else 7), torch.randn(3)), hidden)
    sizes = DataSizes(layout, words, 3, frozenset([ARTICLE, LINK]), terms=len(words))
    network = Network(
        Architecture(**architecture), sizes, posterior or LSTMPosterior(), detector, None, fluency
    )
    if network.encoder.frames is not None:
        network.encoder.frames.dropout.p = architecture["dropout"]
    with torch.no_grad():  # far from uniform distributions, which would hide mistakes
        for parameter in network.parameters():
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter) * 0.4)
    network.double()
    if network.posterior.reads_phrases:
        visual, captions = tiny_visual(layout, (9, 9, 9)), with_queries(tiny_captions(), network)
        network.measure(Batch((), visual, captions))
    return network


def pretrained_network(gpt2, seed=0):
    """With every option that `own-data.yaml` adds for captions. It reads `DESCRIBED` pictures."""
    torch.manual_seed(seed)
    fluency = Fluency(partial(caption_reader, Gpt2.named(str(gpt2)), WORDS), width=12, embedding=4)
    fluency.project[0].p = 0
    options = {"class_head": True, "match_words": True, "coverage": True}
    network = tiny_network(DESCRIBED, seed=seed, fluency=fluency, **options)
    batch = Batch((), tiny_visual(DESCRIBED), tiny_captions())
    network.measure(batch, torch.randn(len(WORDS) - 2, DESCRIBED.appearance_width))
    return network


def tiny_visual(layout=PICTURES, counts=(5, 2, 4), seed=1):
    torch.manual_seed(seed)
    pictures, regions = len(counts), max(counts)
    corners = torch.rand(pictures, regions, 2) * 50
    return Visual(
        regions=torch.randn(pictures, regions, 7),
        mask=torch.arange(regions) < torch.tensor(counts)[:, None],
        boxes=torch.cat([corners, corners + 1 + torch.rand_like(corners) * 40], -1),
        sizes=torch.tensor([[100.0, 120.0]] * pictures),
        frames=torch.randint(3 if layout.video else 1, (pictures, regions)),
        frame_counts=torch.full((pictures,), 3 if layout.video else 1),
        global_feature=torch.randn(pictures, 5) if layout.global_width else None,
        grid=torch.randn(pictures, 4, 3) if layout.grid_width else None,
        grid_mask=torch.arange(4) < torch.randint(1, 5, (pictures, 1))
        if layout.grid_width
        else None,
        positions=torch.rand(pictures, 4) if layout.positions else None,
        appearance=torch.randn(pictures, regions, 6) if layout.appearance_width else None,
        global_appearance=torch.randn(pictures, 6) if layout.appearance_width else None,
    )


def tiny_captions(lengths=((5, 3), (2, 0), (1, 4)), seed=2):
    torch.manual_seed(seed)
    lengths = torch.tensor(lengths)
    words = torch.randint(1, len(WORD_CLASSES), (*lengths.shape, int(lengths.max())))
    words[torch.arange(words.shape[-1]) >= lengths[..., None] - 1] = END
    return captions_of(words, lengths)


def captions_of(words, lengths):
    return Captions.of(words, torch.tensor(WORD_CLASSES)[words], lengths)


def with_queries(captions, network):
    """Each word of a class is a phrase. Its terms are the ids of that word and those before it."""
    noun = (captions.pack(captions.classes) != NO_CLASS).nonzero()[:, 0]
    before = torch.nn.functional.pad(captions.words, (5, 0)).unfold(-1, 6, 1).flip(-1)
    layer, classes = network.detector.classes, captions.pack(captions.classes)[noun]
    rows = torch.cat([layer.weight, layer.bias[:, None]], 1)[classes]
    owner = captions.owner[noun]
    counts = tuple(owner.bincount(minlength=len(captions.words)).tolist())
    terms, index = captions.pack(before)[noun], torch.arange(len(noun))
    earlier = (index - 1).where(owner == owner.roll(1), NO_PHRASE)
    partners = torch.stack([earlier, torch.full_like(noun, NO_PHRASE), earlier], 1)
    classes, things, twins = torch.full_like(noun, NO_CLASS), (index + 1) % 3, index == 1
    which, absent = torch.zeros(len(noun), len(Which._fields)), (terms[:0], owner[:0])
    parts = rows, classes, terms, owner, noun, things, partners, twins, which, *absent
    queries = Queries(*parts, counts)
    return replace(captions, queries=queries)


def read(network, visual, captions):
    return network(network.encoder(visual), captions)


def gradients(network, loss):
    names, parameters = zip(
        *((n, p) for n, p in network.named_parameters() if p.requires_grad), strict=True
    )
    found = torch.autograd.grad(loss, parameters, allow_unused=True, retain_graph=True)
    return {name: value for name, value in zip(names, found, strict=True) if value is not None}
