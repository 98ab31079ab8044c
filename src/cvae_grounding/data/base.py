"""What all data modules share."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import ClassVar, get_args

import numpy as np
from pytorch_lightning import LightningDataModule
from tqdm import tqdm

from cvae_grounding.core.batch import NO_CLASS, Batch, Visual
from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.samples import Instances, Mention, Sample, Sentence
from cvae_grounding.data.boxed import BoxedReader
from cvae_grounding.data.classes import VECTORS_REMEDY, choose_classes, match_classes, unmatched
from cvae_grounding.data.collector import collector_paused
from cvae_grounding.data.formats.own.agreement import require_current
from cvae_grounding.data.formats.own.classes import noun_lemmas, require_language
from cvae_grounding.data.lexicon import Lexicon, read_texts
from cvae_grounding.data.loader import Loader, Share
from cvae_grounding.data.phrase_table import PhraseTable
from cvae_grounding.data.schema import Schema
from cvae_grounding.data.split import SplitPhrases, SplitReader
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.features.extraction.text_encoder import PROMPT
from cvae_grounding.features.sample import Classifier
from cvae_grounding.features.source import MOST_CHECKED_EARLY, FeatureSource
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.metrics.activitynet import ActivityNetScorer
from cvae_grounding.metrics.flickr30k import Flickr30kScorer
from cvae_grounding.metrics.fractions import refuse_fractions, true_boxes
from cvae_grounding.metrics.scorer import Scorer
from cvae_grounding.text.languages import LANGUAGES, LanguageCode
from cvae_grounding.text.tagging import lemma_alone

log = logging.getLogger(__name__)

_MEASURED_SAMPLES, _MEASURED_FRAMES = 256, 2  # from which a new model takes its statistics


class GroundingDataModule(LightningDataModule, ABC):
    """Streams a dataset's features beside its captions.

    A subclass needs only `read_split`, which says where the captions are. It keeps each argument
    of its constructor in an attribute of the same name, from which a checkpoint records it.

    Args:
        root: The dataset's folder.
        features: A feature store, absolute or within `root`. The default is `features.h5`, and
            failing that the dataset's original feature files.
        batch_size: Pictures or segments a training step, over all processes.
        eval_batch_size: The same for each process in validation and testing.
        num_workers: Reading processes for each training process.
        max_length: Words kept of a training caption. The default keeps all.
        eval_max_length: Words kept of a caption to be grounded; later ones count as misses. The
            default keeps all.
        min_count: How often a word must occur in training to enter a vocabulary built here.
        min_score: Drop regions whose detector score is this or less.
        train_frames: Train on this many random frames of each segment. The default takes all.
        word_vectors: A GloVe text file, for matching classes whose names the detector lacks.
        skip_missing: Leave out samples that have no features, instead of stopping.
        test_split: The split that `test` scores, and that `Trainer.predict` runs on.
        language: That of the captions: `en`, `de`, or `other`, in which only the classes are nouns.
    """

    box_width: ClassVar[int | None] = None
    """The width of the frame that true boxes refer to, if samples state no size."""

    unrecorded: ClassVar[tuple[str, ...]] = ()
    """The arguments of the constructor that a checkpoint cannot hold."""

    empty_split_remedy: ClassVar[str] = (
        "Check the splits, and that their ids are those of the features."
    )

    def __init__(
        self,
        root: str | Path,
        features: str | Path | None = None,
        batch_size: int = 16,
        eval_batch_size: int = 32,
        num_workers: int = 0,
        max_length: int | None = None,
        eval_max_length: int | None = None,
        min_count: int = 4,
        min_score: float | None = None,
        train_frames: int | None = None,
        word_vectors: str | Path | None = None,
        skip_missing: bool = False,
        test_split: str = "test",
        language: LanguageCode = "en",
    ) -> None:
        super().__init__()
        counts = (batch_size, eval_batch_size, max_length, eval_max_length, train_frames)
        if num_workers < 0 or any(count is not None and count < 1 for count in counts):
            raise InputError(
                "data: batch sizes, lengths and `train_frames` must be 1 or more, and "
                "`num_workers` 0 or more."
            )
        if language not in get_args(LanguageCode):
            raise InputError(f"data.language: {language!r} is not known. Choose en, de or other.")
        self.root = Path(root).expanduser().absolute()
        self.features = features
        self.batch_size = batch_size
        self.eval_batch_size = eval_batch_size
        self.num_workers = num_workers
        self.max_length = max_length
        self.eval_max_length = eval_max_length
        self.min_count = min_count
        self.min_score = min_score
        self.train_frames = train_frames
        self.word_vectors = None if word_vectors is None else Path(word_vectors).absolute()
        self.skip_missing = skip_missing
        self.test_split = test_split
        self.language = language
        self._seed = 0
        self._batches_done: Callable[[], int] = _none_done
        self._schema: Schema | None = None
        self._annotated: dict[str, list[Sample]] = {}
        self._usable: dict[str, list[Sample]] = {}
        self._phrases: dict[tuple[object, ...], PhraseTable] = {}
        self._text_rows: dict[tuple[PhraseTable, str], Mapping[str, np.ndarray]] = {}

    @abstractmethod
    def read_split(self, split: str) -> list[Sample]:
        """All samples of `train`, `val`, `test` or one of the dataset's own further splits."""

    def read_classes(self) -> Sequence[str]:
        """The nouns to ground: by default the detector's, or else the captions' frequent ones."""
        return choose_classes(
            self.samples("train"), self.source.classifier(), self.origin, self.language
        )

    def named_classes(self) -> Sequence[str] | None:
        """The classes that the user has chosen, if any."""
        return None

    def require_classes_of(self, schema: Schema, checkpoint: object) -> None:
        """Refuse chosen classes other than a trained model's, whose weights fix them."""
        named, trained = self.named_classes(), schema.vocabulary.classes
        if named is not None and (different := sorted(set(named) ^ set(trained))):
            raise InputError(
                f"{checkpoint}: its classes are not those of --data.classes; they differ in "
                f"{len(different):,}, such as {different[0]!r}. A trained model keeps its classes. "
                "Pass --data.classes null, or train a new model without --model.init_from."
            )

    def build_vocabulary(self) -> Vocabulary:
        """The vocabulary of a new model."""
        return Vocabulary.from_samples(
            self.samples("train"), self.read_classes(), self.min_count, self._lemmas
        )

    def read_classifier(self, classes: Sequence[str]) -> Classifier | None:
        """The detector's classifier, among whose rows `classes` will be looked for."""
        return self.source.classifier()

    def scorer(self, split: str) -> Scorer:
        """The rules by which a split is scored: by default Flickr30k's, or ActivityNet's."""
        # Words are labelled here, not in `read_split`, because a checkpoint's class list arrives
        # only after the splits have been read.
        samples = [
            replace(sample, sentences=tuple(map(self._labelled, sample.sentences)))
            for sample in self.samples(split)
        ]
        lemmas = self.schema.vocabulary.lemmas or None
        if self.source.layout.video:
            return ActivityNetScorer(samples, lemmas)
        return Flickr30kScorer(samples, lemmas, result_ids=self.result_ids())

    @property
    def boxed_classes(self) -> Sequence[str]:
        """Those of which `boxed` has every instance."""
        return ()

    def boxed(self, split: str) -> Mapping[str, Instances]:
        """By sample id, the pictures that the user has labelled in full, and has named for this."""
        return {}

    def picture_key(self, sample_id: str) -> str:
        """What tells a picture from those of other datasets too, where that is known."""
        return self.source.origin.file_stamp(sample_id) or sample_id

    def result_ids(self) -> Mapping[str, int | str]:
        """By sample id, what result files call a picture, where that is something else."""
        return {}

    def open_features(self) -> FeatureSource:
        """The features, by sample id."""
        return FeatureStore(self.store_path)

    def picture(self, sample_id: str, frame: int = 0) -> Path | None:
        """The file that shows a sample, if there is one. Only reports use it."""
        return None

    def video(self, sample_id: str) -> Path | None:
        """The video file of a segment whose frames are not pictures. Only reports use it."""
        return None

    @property
    def origin(self) -> str:
        """What an error calls the data."""
        return str(self.root)

    @property
    def store_path(self) -> Path:
        return self.root / (self.features or "features.h5")

    @cached_property
    def source(self) -> FeatureSource:
        return self.open_features()

    @property
    def schema(self) -> Schema:
        """The vocabulary, feature widths and classifier: a trained model's, or else this data's."""
        if self._schema is None:
            self._schema = self._build_schema()
        return self._schema

    @schema.setter
    def schema(self, schema: Schema) -> None:
        if schema is not self._schema:
            schema.check(self.source.layout, self.source.path)
            self._schema = schema

    def _build_schema(self) -> Schema:
        vocabulary = self.build_vocabulary()
        classifier = self.read_classifier(vocabulary.classes)
        if classifier is not None:
            rows = self._rows_for_unmatched(unmatched(classifier, vocabulary.classes))
            classifier = match_classes(classifier, vocabulary.classes, self.word_vectors, rows)
            self._report_unknown(vocabulary.classes, classifier)
        return Schema(vocabulary, self.source.layout, classifier, self.language)

    def _report_unknown(self, classes: Sequence[str], classifier: Classifier) -> None:
        """A detector's names are English, so in another language this goes without saying."""
        pairs = zip(classes, classifier.weight, strict=False)
        if self.language == "en" and (unknown := [name for name, row in pairs if not row.any()]):
            log.info(
                f"{len(unknown)} of the {len(classes)} classes match none of the detector's, so "
                f"they learn from the captions alone: {listed(unknown, 10)}."
                + (f" {VECTORS_REMEDY}" if self.word_vectors is None else "")
            )

    def _rows_for_unmatched(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """For classes that the classifier lacks, the rows of the text encoder, if there is one."""
        if not (extractor := self.source.layout.extractor):
            return {}
        rows = read_texts(extractor, [PROMPT.format(name) for name in names])
        return dict(zip(names, rows, strict=True))

    def phrases(self, split: str, lexicon: Lexicon) -> PhraseTable:
        """Those of each usable sample, found by the captions' words alone."""
        key = split, lexicon.by_phrase, lexicon.schema.language, lexicon.schema.vocabulary.classes
        if key not in self._phrases:
            limit = self.max_length if split == "train" else self.eval_max_length
            samples = tqdm(self.usable(split), "Finding phrases", leave=False, disable=None)
            with collector_paused():
                self._phrases[key] = PhraseTable(
                    samples, lambda sentence: lexicon.phrases(lexicon.unannotated(sentence), limit)
                )
        return self._phrases[key]

    def training_sample(self) -> Batch:
        """Samples spread evenly over the training split."""
        count = len(self.usable("train"))
        indices = list(range(0, count, math.ceil(count / _MEASURED_SAMPLES)))
        return self.reader("train", _MEASURED_FRAMES)(Share(indices, epoch=0, filler=False))

    def visual_of(self, sample: Sample) -> Visual:
        """The features of one sample, as a batch has them."""
        reader = SplitReader(
            [sample], self.source, self.schema, 1, self.min_score, None, self.box_width
        )
        return reader(Share([0], epoch=0, filler=False)).visual

    def reader(self, split: str, frames: int | None = None) -> SplitReader:
        """Reads batches of a split, with `frames` random frames of each segment or else all."""
        phrases = None
        if self.schema.terms:
            lexicon = Lexicon(self.schema, self.schema.by_phrase)
            by_sample = self.phrases(split, lexicon)
            if (key := (by_sample, self.schema.layout.extractor)) not in self._text_rows:
                flat = chain.from_iterable(chain.from_iterable(by_sample))
                self._text_rows[key] = lexicon.text_rows(flat)
            phrases = SplitPhrases(lexicon, by_sample, self._text_rows[key])
        return SplitReader(
            self.usable(split),
            self.source,
            self.schema,
            self.max_length if split == "train" else self.eval_max_length,
            self.min_score,
            frames,
            self.box_width,
            self._seed,
            phrases,
        )

    @cached_property
    def _lemmas(self) -> dict[str, str]:
        """English needs none, as a plural finds its class by rule."""
        is_tagged = self.language in LANGUAGES and self.language != "en"
        return noun_lemmas(self.samples("train"), self.language) if is_tagged else {}

    def _require_language(self) -> None:
        sentences = (sentence for sample in self.samples("train") for sentence in sample.sentences)
        require_language(sentences, self.language, self.origin, "Pass --data.language {code}.")

    def samples(self, split: str) -> list[Sample]:
        """The whole split, whether or not each sample has features."""
        if split not in self._annotated:
            if not self.root.is_dir():
                raise InputError(f"{self.root}: no such folder. Name the dataset with --data.root.")
            with collector_paused():
                self._annotated[split] = self.read_split(split)
        return self._annotated[split]

    def usable(self, split: str) -> list[Sample]:
        """The samples that have features, checked."""
        if split not in self._usable:
            samples, has_regions = self.samples(split), self.source.has_regions
            self._report_missing(split, [s.id for s in samples if not has_regions(s.id)])
            samples = [
                s for s in samples if has_regions(s.id) and (s.sentences or split != "train")
            ]
            self._check(samples)
            self._usable[split] = samples
        return self._usable[split]

    def _check(self, samples: Sequence[Sample]) -> None:
        """Refuse damaged or outdated features, and boxes that are not in pixels."""
        self.source.check(ids := [sample.id for sample in samples])
        require_current(self.source, ids)
        spread = samples[:: len(samples) // MOST_CHECKED_EARLY + 1]
        refuse_fractions(true_boxes(spread), f"{self.origin}: the true boxes")
        if samples:
            proposals = self.source.read(samples[0].id).boxes
            refuse_fractions(proposals, f"{self.source.path}: the boxes of {samples[0].id!r}")

    def setup(self, stage: str) -> None:
        needed = {"fit": "train", "validate": "val"}.get(stage, self.test_split)
        if not self.usable(needed):
            raise InputError(
                f"{self.origin}: the {needed} split has no usable sample. {self.empty_split_remedy}"
            )
        if stage == "fit":
            self.usable("val")

    def order_by(self, seed: int, batches_done: Callable[[], int]) -> None:
        """Shuffle with `seed`, and skip the batches of an epoch that a resumed run has done."""
        self._seed, self._batches_done = seed, batches_done

    def train_dataloader(self) -> Loader:
        reader = replace(self.reader("train", self.train_frames), boxed=self._boxed_reader())
        loader = self._loader(reader, self.batch_size, self._seed)
        if trainer := self.trainer:
            # Outside `fit`, as in a notebook afterwards, the loader gives a whole epoch.
            loader.position = lambda: (
                trainer.current_epoch,
                self._batches_done() if trainer.training else 0,
            )
        return loader

    def _boxed_reader(self) -> BoxedReader | None:
        if not (pictures := self.boxed("train")):
            return None
        lexicon = Lexicon(self.schema, by_phrase=True)
        classes = list(map(lexicon.class_phrase, self.boxed_classes))
        rows, count = lexicon.text_rows(classes), len(self.usable("train"))
        return BoxedReader(
            [*pictures.items()], classes, rows, lexicon, self.source, count, self._seed
        )

    def val_dataloader(self) -> Loader | list[Loader]:
        return self._evaluation_loader("val") if self.usable("val") else []

    def test_dataloader(self) -> Loader:
        return self._evaluation_loader(self.test_split)

    def predict_dataloader(self) -> Loader:
        return self.test_dataloader()

    def _evaluation_loader(self, split: str) -> Loader:
        world_size = self.trainer.world_size if self.trainer else 1
        return self._loader(self.reader(split), self.eval_batch_size * world_size)

    def _loader(self, reader: SplitReader, batch_size: int, seed: int | None = None) -> Loader:
        loader = Loader(reader, len(reader.samples), batch_size, seed, num_workers=self.num_workers)
        if trainer := self.trainer:
            loader.rank, loader.world_size = trainer.global_rank, trainer.world_size
            loader.pin_memory = trainer.strategy.root_device.type == "cuda"
        return loader

    def _labelled(self, sentence: Sentence) -> Sentence:
        """Label each mention with its class. A sentence with none gets one for each class word."""
        vocabulary, mentions = self.schema.vocabulary, []
        words = (Mention(position, word) for position, word in enumerate(sentence.tokens))
        classes = vocabulary.classes_of(sentence.tokens)
        for mention in sentence.mentions or words:
            is_word = sentence.tokens[mention.position : mention.position + 1] == (mention.label,)
            index = classes[mention.position] if is_word else vocabulary.class_of(mention.label)
            if index != NO_CLASS:
                mentions.append(replace(mention, label=vocabulary.classes[index]))
            elif mention.boxes:
                mentions.append(replace(mention, label=lemma_alone(mention.label, self.language)))
        return replace(sentence, mentions=tuple(mentions))

    def _report_missing(self, split: str, missing: Sequence[str]) -> None:
        if not missing:
            return
        ids = self.source.ids
        names = [f"{name} with no regions" if name in ids else name for name in missing]
        cause = (
            f"{self.source.path}: no features for {len(missing)} of the "
            f"{len(self.samples(split))} {split} samples ({listed(names)})."
        )
        if not self.skip_missing:
            raise InputError(f"{cause} Add them, or pass --data.skip_missing true.")
        log.warning(f"{cause} They are skipped.")


def _none_done() -> int:
    return 0
