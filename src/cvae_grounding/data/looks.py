"""What a noun looks like, from the detector's classes whose presence in a picture goes with it."""

from collections.abc import Mapping, Sequence

from torch import Tensor

# All were chosen on the val splits of Flickr8k-Entities and Multi30k.
FEWEST_PICTURES = 2
"""A noun of fewer pictures learns no look."""

_TEMPERATURE = 0.07  # of the mixture, as a share of the strongest association
# A noun's own row gives way to the class most associated with it only if all of these hold.
_STRONG = 1.25  # that association is at least this, which it is not for "face" or "shirt"
_WEAKER = 0.65  # the own row's is less than this share of it
_LEAD = 6.0  # and less by so many standard errors, as the best of hundreds owes some to chance
_SEEN, _UNSEEN = 1.5, 0.5  # in the noun's pictures, their logits above the average class's
_LEAST_SPREAD = 1e-6


def learn_looks(
    pictures_of: Mapping[str, Sequence[int]],
    classes: Tensor,
    presence: Tensor,
    own_presence: Mapping[str, Tensor],
) -> dict[str, Tensor]:
    """A row for each noun that the detector cannot read, or reads badly: a mixture of `classes`.

    A class's association with a noun is how far its mean presence in the noun's pictures is above
    that in the others, in standard deviations. A noun is read badly if its own row finds little in
    its pictures, while some class is both seen there and strongly associated with it.

    Args:
        pictures_of: For each noun, the pictures whose captions have it.
        classes: (C, H) the rows of the detector's classes.
        presence: (N, C) each class's best logit in each picture.
        own_presence: (N,) the same, for each noun that has a row of its own.
    """
    # In some pictures every logit is high, which says nothing of any one class.
    level = presence.mean(1) if len(classes) > 1 else presence.new_zeros(len(presence))
    standard = _standardise(presence - level[:, None])
    looks = {}
    for noun, pictures in pictures_of.items():
        if not FEWEST_PICTURES <= len(pictures) < len(presence):
            continue
        association = _association(standard, list(pictures))
        if (strongest := association.max()) <= _LEAST_SPREAD:
            continue
        own, rival = own_presence.get(noun), presence[:, association.argmax()]
        if own is None or _reads_badly(own - level, rival - level, list(pictures)):
            looks[noun] = (association / strongest / _TEMPERATURE).softmax(0) @ classes
    return looks


def _reads_badly(presence: Tensor, rival: Tensor, pictures: list[int]) -> bool:
    """`presence` is that of the noun's own row, and `rival` that of its strongest class."""
    own, strongest = (_association(_standardise(values), pictures) for values in (presence, rival))
    lead = (strongest - own) * (len(pictures) * (1 - len(pictures) / len(presence))) ** 0.5
    is_seen_better = rival[pictures].mean() >= _SEEN and presence[pictures].mean() < _UNSEEN
    return bool(
        is_seen_better and strongest >= _STRONG and own < _WEAKER * strongest and lead >= _LEAD
    )


def _association(standard: Tensor, pictures: list[int]) -> Tensor:
    """As the mean over all pictures is 0, that of the others follows from that of `pictures`."""
    return standard[pictures].mean(0) / (1 - len(pictures) / len(standard))


def _standardise(values: Tensor) -> Tensor:
    return (values - values.mean(0)) / values.std(0, correction=0).clamp_min(_LEAST_SPREAD)
