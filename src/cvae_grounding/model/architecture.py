"""The sizes and switches of a network."""

from dataclasses import dataclass
from typing import Literal

from cvae_grounding.core.layout import FeatureLayout


@dataclass(frozen=True)
class Architecture:
    """The sizes and switches of encoder and decoder. The default sizes are the paper's.

    Attributes:
        width: Of encoded regions and LSTM outputs.
        embedding: Of word embeddings.
        attention: Of concat attention's hidden layer.
        box_embedding: Of the embedding of a region's box.
        dropout: After each of the encoder's projections, the embeddings and the decoder.
        decoder: `two_lstm` attends to grid and regions between its LSTMs; `one_lstm` does not.
        class_scores: Feed the detector's class probabilities to the region encoder.
        train_classifier: Let the detector's class layer learn.
        use_global: Read the global feature if the data has one. Without it, the mean region serves.
        use_grid: Read the grid or frame features if the data has them.
        class_head: Add each region's class logits to the logits of the words of those classes.
            Not in the paper.
        embedding_relu: Follow the word embeddings by ReLU, as GVD does.
        classifier_relu: Pass the class layer's weights through ReLU and dropout, as GVD does. Only
            a classifier that reads fc7, as that of GVD's features, is changed. Others, such as
            those from `extract`, need their negative weights.
        frame_encoder: For a video's frame features. `gru` is a projection and a bidirectional GRU.
            `gvd` projects appearance and motion apart, and adds BatchNorm and a second GRU layer.
        use_appearance: Read the appearance features if the data has them. Not in the paper.
        input_dropout: Of the features, before the encoder's projections. It keeps a model of a few
            hundred pictures from learning them by heart. Not in the paper.
        language_model: A pretrained GPT-2, on the Hugging Face hub or in a folder, whose states
            and logits the decoder builds on. It stays frozen. Not in the paper.
        match_words: Add to each word's logit how well its text matches the appearance features
            from `extract`. Not in the paper.
        coverage: Learn how much less likely a word is once it has been said. Not in the paper.
    """

    width: int = 1024
    embedding: int = 512
    attention: int = 512
    box_embedding: int = 300
    dropout: float = 0.5
    decoder: Literal["two_lstm", "one_lstm"] = "two_lstm"
    class_scores: bool = True
    train_classifier: bool = True
    use_global: bool = True
    use_grid: bool = True
    class_head: bool = False
    embedding_relu: bool = False
    classifier_relu: bool = False
    frame_encoder: Literal["gru", "gvd"] = "gru"
    use_appearance: bool = False
    input_dropout: float = 0.0
    language_model: str | None = None
    match_words: bool = False
    coverage: bool = False

    def __post_init__(self) -> None:
        if (
            min(self.width, self.embedding, self.attention, self.box_embedding) < 1
            or self.width % 2
        ):
            raise ValueError("all sizes must be positive, and `width` even")
        for name in ("dropout", "input_dropout"):
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(f"`{name}` must be at least 0 and less than 1")


@dataclass(frozen=True)
class DataSizes:
    """The sizes that come from the data.

    Attributes:
        word_classes: The class of each word id, or NO_CLASS. The last id is the unknown word.
        classes: Rows of the detector's classifier; 0 without one.
        dangling: The ids of words such as "a", "in" and "and", which no sentence ends on.
        terms: How many nouns, governors and modifiers have an id, padding included.
        components: How many principal components of the features a posterior may keep.
        attended: How many of a picture's first regions the encoder reads; None for all.
    """

    layout: FeatureLayout
    word_classes: tuple[int, ...]
    classes: int = 0
    dangling: frozenset[int] = frozenset()
    terms: int = 1
    components: int = 128
    attended: int | None = None

    @property
    def words(self) -> int:
        return len(self.word_classes)

    def require_classifier(self, option: str) -> None:
        if not self.classes:
            raise ValueError(
                f"`{option}` needs the detector's classifier, and these features come without one"
            )
