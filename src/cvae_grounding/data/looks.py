"""What a noun looks like, from the detector's classes whose presence in a picture goes with it."""

from collections.abc import Mapping, Sequence

from torch import Tensor

# All were chosen on the val splits of Flickr8k-Entities and Multi30k.
FEWEST_PICTURES = 2
"""A noun of fewer pictures learns no look."""

_TEMPERATURE = 0.07  # of the mixture, as a share of the strongest association
_READ_WELL = 0.5  # a noun's own row is kept if it has this share of the strongest association ...
_STRONG = 1.25  # ... or if even the strongest is less than this, as for "face" and "shirt"
# The lead, in standard errors, that the strongest of several hundred classes needs over the noun's
# own row. It is less if that row finds nothing: its best logit is well below the average class's.
_LEAD, _LEAD_OVER_NOTHING, _NOTHING = 7.0, 4.5, -1.0
_LEAST_SPREAD = 1e-6


def learn_looks(
    pictures_of: Mapping[str, Sequence[int]],
    classes: Tensor,
    presence: Tensor,
    own_presence: Mapping[str, Tensor],
) -> dict[str, Tensor]:
    """A row for each noun that the detector cannot read, or reads badly: a mixture of `classes`.

    A class's association with a noun is its mean presence in the noun's pictures, in standard
    deviations above its mean over all pictures. A noun is read badly if its own row's association
    is a small share of a strong one, by more than chance explains.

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
        association = standard[list(pictures)].mean(0)
        if len(pictures) < FEWEST_PICTURES or (strongest := association.max()) <= _LEAST_SPREAD:
            continue
        own = own_presence.get(noun)
        if own is None or _reads_badly(own - level, list(pictures), strongest):
            looks[noun] = (association / strongest / _TEMPERATURE).softmax(0) @ classes
    return looks


def _reads_badly(presence: Tensor, pictures: list[int], strongest: Tensor) -> bool:
    own = _standardise(presence)[pictures].mean()
    needed = _LEAD_OVER_NOTHING if presence[pictures].mean() < _NOTHING else _LEAD
    lead = (strongest - own) * len(pictures) ** 0.5
    return bool(strongest >= _STRONG and own < _READ_WELL * strongest and lead >= needed)


def _standardise(values: Tensor) -> Tensor:
    return (values - values.mean(0)) / values.std(0, correction=0).clamp_min(_LEAST_SPREAD)
