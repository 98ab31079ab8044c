"""The languages whose phrases can be found: their tag sets, and the word lists that rules use."""

# ruff: noqa: SIM905

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Literal

LanguageCode = Literal["en", "de", "other"]
"""`other` has no tagger, so each word that names a class is a phrase by itself."""


@dataclass(frozen=True, eq=False)
class Language:
    """What the rules about phrases need to know of a language. All words are in lower case.

    Attributes:
        model: The file of HanTa's tagger.
        roles: The letter that stands for each of its tags, as `text/letters.py` lists them.
        noun_tag: The tag under which any word is lemmatised as a noun.
        plural_tags: Those of plural nouns. Without any, a noun that differs from its lemma is
            taken for a plural.
        compounds: Whether it joins nouns into one word, with the head last.
        of: The word that joins "group" and "people" into one phrase.
        stand_ins: Words that stand for an earlier noun, as in "one dog chases another".
        singulars: Words that open a phrase about one thing.
        numerals: How many things each word announces; None for an unstated several.
        collectives: Singular nouns that name several things.
        pairs: Plural nouns that name one thing. Each is its own lemma.
        wearing: Words after which a phrase names what someone wears or holds.
        touching: Prepositions between two things that touch.
        places: Nouns that name a place in the picture or a time, and so have no box.
        parts: Nouns that name a place only before `of`, as in "on top of a hill".
        intangibles: The singulars of nouns that name an act, an event or an idea. They are
            phrases, but hardly ever the name of what is in their box.
        actors: Nouns after which "swing" or "climbing" is nearly always a verb.
    """

    name: str
    model: str
    roles: Mapping[str, str]
    noun_tag: str
    plural_tags: frozenset[str]
    compounds: bool
    of: str
    stand_ins: frozenset[str]
    singulars: frozenset[str]
    numerals: Mapping[str, int | None]
    collectives: frozenset[str]
    pairs: frozenset[str]
    wearing: frozenset[str]
    touching: frozenset[str]
    places: frozenset[str]
    parts: frozenset[str]
    intangibles: frozenset[str]
    actors: frozenset[str] = frozenset()

    def is_tangible(self, lemma: str) -> bool:
        """Whether a noun names something that a box can hold."""
        return lemma not in self.intangibles and lemma not in self.places


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _roles(**tags: str) -> dict[str, str]:
    return {tag: role for role, names in tags.items() for tag in names.split()}


_DIGITS = {str(number): number for number in range(2, 13)}
_ENGLISH_NUMERALS = "two three four five six seven eight nine ten eleven twelve"
_GERMAN_NUMERALS = "zwei drei vier fünf sechs sieben acht neun zehn elf zwölf"

ENGLISH = Language(
    name="English",
    model="morphmodel_en.pgz",
    roles=_roles(
        N="NN NN0 NN1 NN2 NP0",
        A="AJ0 AJC AJS ORD",
        D="AT0 DT0",
        P="DPS",
        C="CRD",
        R="AV0",
        G="VVG",
        T="VVN VVD",
        J="CJC",
        S="POS",
        X="PNI",
    ),
    noun_tag="NN1",
    plural_tags=_words("NN2"),
    compounds=False,
    of="of",
    stand_ins=_words("one another other others"),
    singulars=_words("a an one another each this"),
    numerals=_DIGITS | {"both": 2} | dict(zip(_ENGLISH_NUMERALS.split(), count(2))),
    collectives=_words("audience band class couple crew crowd family group people team"),
    pairs=_words(
        "clothes glasses goggles headphones jeans overalls pajamas pants scissors shorts "
        "stairs sunglasses trousers trunks"
    ),
    wearing=_words("wearing wears wear dressed with has holding holds carrying carries"),
    touching=_words("in on"),
    places=_words(
        "front middle midst center centre background foreground distance left right air midair "
        "mid-air day night time way atmosphere ambiance mood composition lighting"
    ),
    parts=_words("top bottom side edge end back direction"),
    intangibles=_words(
        """
        action activity attempt attention backflip battle break catch celebration ceremony
        challenge competition concert contest conversation dance dive effort event exercise
        experience festival fetch fight flight flip fun game gesture handstand hike hug
        idea it job joke jump kick kiss laugh leap lesson life love maneuver match meeting moment
        motion move movement music nap nothing party performance play pose position practice race
        rest ride routine run session show sleep somersault song speech speed sport stroll stunt
        swim that this throw tournament trick trip tug-of-war turn vacation walk wheelie work
        afternoon autumn dark darkness dawn daytime dusk evening morning summer weather winter
        golf gymnastics hockey karate rugby soccer tennis yoga
        """
    ),
    actors=_words(
        "baby boy boys cat chef child children dog dogs girl girls guy guys kid kids lady man men "
        "people person player players toddler woman women"
    ),
)

GERMAN = Language(
    name="German",
    model="morphmodel_ger.pgz",
    roles=_roles(N="NN NNA NE", A="ADJ(A)", D="ART PIAT PDAT", P="PPOSAT", C="CARD", J="KON"),
    noun_tag="NN",
    plural_tags=frozenset(),
    compounds=True,
    of="von",
    stand_ins=_words("andere anderer anderen anderem anderes"),
    singulars=_words("ein eine einem einen einer eines das dem des am beim im vom zum zur"),
    numerals=_DIGITS
    | {"beide": 2, "beiden": 2}
    | dict(zip(_GERMAN_NUMERALS.split(), count(2)))
    | dict.fromkeys("einige einigen mehrere mehreren viele vielen".split()),
    collectives=_words("familie gruppe leute mannschaft menge menschenmenge paar publikum team"),
    pairs=_words("hosen jeans shorts"),
    wearing=_words("mit trägt tragen hält halten"),
    touching=_words("in im auf"),
    places=_words("vordergrund hintergrund mitte nähe ferne luft freien freie richtung tag nacht"),
    parts=frozenset(),
    intangibles=_words(
        "abend arbeit auftritt fahrt gespräch kampf konzert kunststück morgen musik party pause "
        "rennen salto sommer spaß spaziergang spiel sport sprung stunt tanz trick urlaub "
        "veranstaltung wettbewerb wetter wettkampf winter übung"
    ),
)

LANGUAGES = {"en": ENGLISH, "de": GERMAN}
