"""English by rule, for the paper's class words and the official scores, which depend on it."""

from collections.abc import Container, Sequence

from cvae_grounding.text.languages import ENGLISH

_IRREGULAR = {
    "children": "child",
    "feet": "foot",
    "geese": "goose",
    "graffiti": "graffitus",  # as the Flickr30k Entities class list spells it
    "mice": "mouse",
    "oxen": "ox",
    "teeth": "tooth",
}
_SINGULAR_LOOKING_PLURAL = {"abdomen", "canvas", "his", "its", "lens", "news", "ramen", "specimen"}
_SINGULAR_ENDINGS = ("ss", "us", "is")
_PLURAL_ENDINGS = (  # plural ending, singular ending; the likelier reading first
    ("men", "man"),
    ("sses", "ss"),
    ("shes", "sh"),
    ("ches", "ch"),
    ("xes", "x"),
    ("ies", "y"),
    ("lves", "lf"),
    ("eaves", "eaf"),
    ("arves", "arf"),
    ("knives", "knife"),
    ("atoes", "ato"),
    ("s", ""),
    ("es", ""),
    ("ves", "fe"),
    ("ves", "f"),
)

ARTICLES = frozenset({"a", "an", "the"})
COLOURS = frozenset(
    """beige black blond blonde blue brown camouflage gold gray green grey khaki maroon navy neon
    orange pink plaid purple red silver tan teal turquoise white yellow
    """.split()  # noqa: SIM905
)
LINKS = frozenset(
    """, . across are around as at behind by down for from has her his holding holds in into is its
    near of off on out over some that their through to under up wearing wears while who with
    """.split()  # noqa: SIM905
)
"""Like an article, each of these words is taken to end whatever phrase came before it."""

DANGLING = ARTICLES | frozenset(
    """'s about above across against along among and are as at be been behind being below beneath
    beside between but by during each for from has have her his holding holds in into is its my near
    next of on onto or our over some that their through to toward towards under very was wearing
    wears were which while who whose with within without your
    """.split()  # noqa: SIM905
)
"""A caption that ends on one of these words has almost always broken off."""

_ONE_THING = ENGLISH.pairs | {"graffiti"}
_NUMERALS = {**ENGLISH.numerals, "pair": 2}


def words_of(name: str) -> list[str]:
    """The lower-case words of a class's name, which some lists join with underscores."""
    return name.lower().replace("_", " ").split()


def start_of(name: str, tokens: Sequence[str], position: int) -> int:
    """The first token of the class `name`, whose last word is the token at `position`."""
    leading = words_of(name)[:-1]
    start = max(position - len(leading), 0)
    return start if [token.lower() for token in tokens[start:position]] == leading else position


def singular(word: str, known: Container[str] = ()) -> str:
    """The singular of a lower-case noun, preferring a spelling that is in `known`."""
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    spellings = [
        word.removesuffix(plural) + ending
        for plural, ending in _PLURAL_ENDINGS
        if word.endswith(plural) and len(word) > 2
    ]
    if not spellings or word.endswith("ss") or word in _SINGULAR_LOOKING_PLURAL:
        return word
    guess = word if word.endswith(_SINGULAR_ENDINGS) or len(spellings[0]) < 3 else spellings[0]
    return next((spelling for spelling in spellings if spelling in known), guess)


def group_size(tokens: Sequence[str], position: int) -> int | None:
    """How many things a noun names: 1, a numeral in its phrase, or None for an unstated several."""
    noun = tokens[position].lower()
    if noun not in ENGLISH.collectives and (noun in _ONE_THING or singular(noun) == noun):
        return 1
    for word in map(str.lower, reversed(tokens[max(position - 4, 0) : position])):
        if word in _NUMERALS or word in ARTICLES or word in LINKS:
            return _NUMERALS.get(word)
    return None
