"""A program written against release e716b0d, with only what its docs show. Never edit it.

It runs in an empty folder, is given the folder of stored runs, and prints what it found as JSON.
"""

import json
import sys
from pathlib import Path

import pytorch_lightning as pl
import torch
from cvae_grounding.annotations import Mention, Sample, Sentence
from cvae_grounding.predictions import GroundedSentence, GroundedWord

import cvae_grounding as cg
from cvae_grounding.metrics.flickr30k import Flickr30kScorer

EXPORTED = """
    ActivityNetDataModule Architecture BetaSchedule CaptionsDataModule Classifier ConstantBeta
    Decoding DemoDataModule FeatureStore Features Flickr30kDataModule Grounder Grounding
    GroundingModule HybridObjective InputError LSTMPosterior LastCheckpoint LinearBeta Loss
    MarginalObjective Objective Optimisation PIBeta PhrasePosterior Posterior Result
    SelfCriticalObjective StoreWriter YouCook2DataModule load
"""


class WordPosterior(cg.LSTMPosterior):
    def build(self, shape, sizes):
        super().build(shape=shape, sizes=sizes)
        self.query = torch.nn.Linear(shape.embedding, shape.width)
        self.bias = torch.nn.Parameter(torch.zeros(sizes.words, sizes.classes))

    def forward(self, scene, captions, embedded):
        scores = captions.matmul(self.query(captions.pack(embedded)), scene.regions.mT)
        bias = captions.matmul(self.bias[captions.pack(captions.words)], scene.class_logits.mT)
        return scores + bias + scene.boxes[captions.owner, :, 0] + scene.global_feature.mean()


class EveryTerm(cg.Objective):
    def __init__(self, weight=1.0):
        self.weight = weight

    def __call__(self, network, visual, captions, epoch, beta):
        reading = network.read(network.encoder(visual), captions)
        kl = (reading.q.exp() * (reading.q - reading.prior)).sum(-1).mean()
        expected = (reading.true_posterior.exp() * reading.table).sum(-1)
        fit = reading.soft_log_likelihood + reading.marginal_log_likelihood + expected
        return cg.Loss(beta * kl - self.weight * fit.mean(), len(captions.owner), {"kl": kl})


class Counting(cg.BetaSchedule):
    def next_value(self, kl):
        return self.steps / 10


def train(root):
    pl.seed_everything(0, verbose=False)
    module = cg.GroundingModule(
        cg.Architecture(width=8, embedding=4, attention=4, box_embedding=2),
        posterior=WordPosterior(),
        objective=EveryTerm(weight=0.5),
        beta=Counting(),
        optimisation=cg.Optimisation(learning_rate=0.01, decay=0.5, decay_every=1),
        grounding=cg.Grounding("q"),
        decoding=cg.Decoding(max_length=4),
    )
    data = cg.Flickr30kDataModule(root, batch_size=4, min_count=1)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    callbacks = [cg.LastCheckpoint("my-run")]
    trainer = pl.Trainer(max_epochs=2, accelerator="cpu", callbacks=callbacks, **quiet)
    trainer.fit(module, datamodule=data)
    loss = float(trainer.callback_metrics["train/loss"])
    trainer.validate(module, datamodule=data, verbose=False)
    features = data.source.read(data.samples("test")[0].id)
    models = cg.Grounder(module), cg.load("my-run/last.ckpt", "cpu")
    q = [model.ground(features, "a dog").distributions["q"].tolist() for model in models]
    return {"loss": loss, "accuracy": module.scores["accuracy"], "q": q}


def use(checkpoint, root):
    model = cg.load(checkpoint, device="cpu", decoding=cg.Decoding(beam_size=2, max_length=5))
    model.require(sentence="a dog")
    store = model.open_store(root / "features.h5")
    features = store.read(min(store.ids))
    result = model.ground(source=features, sentence="A dog near two balls", picture=None)
    result.save("grounded.png")
    words = [
        [w.position, w.label, w.box, w.frame, w.probability, w.members, w.track]
        for w in result.words
    ]
    return {
        "classes": model.classes,
        "tokens": result.tokens,
        "words": words,
        "distributions": {name: rows.tolist() for name, rows in result.distributions.items()},
        "regions": [result.boxes.tolist(), result.frames.tolist(), result.size],
        "keys": sorted(result.to_dict()),
        "drawn": result.draw().width,
        "caption": model.caption(features).text,
    }


def score():
    tokens = ("a", "dog", "runs")
    dog = Mention(1, "dog", boxes=((10, 10, 90, 90),), frames=(0,))
    scorer = Flickr30kScorer([Sample("park", (Sentence(tokens, (dog,)),))])
    scores = {}
    for metric in (scorer.localisation(), scorer.generation(), scorer.captions()):
        word = GroundedWord(1, "dog", (12, 8, 88, 95))
        metric.update({"park": [GroundedSentence(tokens, (word,))]})
        scores |= metric.compute()
    return scores


if __name__ == "__main__":
    stored = Path(sys.argv[1])
    found = {
        "exported": [getattr(cg, name).__name__ for name in EXPORTED.split()],
        "trained": train(stored / "data"),
        "scored": score(),
    }
    for name in ("own-data", "flickr8k"):
        found[name] = use(stored / name / "last.ckpt", stored / "data")
    print(json.dumps(found))
