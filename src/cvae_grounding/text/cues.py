"""What the words around a phrase say of it: that it is absent, which one it is, or where.

Each pattern is matched against a setting: the phrase in ⟨brackets⟩ among its neighbouring words,
in lower case and with a space around each, as in " . a rider with ⟨ no helmet ⟩ . ".
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import regex

from cvae_grounding.core.samples import Which
from cvae_grounding.text.english import COLOURS

Relation = Literal["left", "right", "above", "under", "behind", "in front", "beside", "away"]
"""How a thing lies to another."""

_REACH = 10  # words on each side of a phrase

_WORDS = {
    "some": "(?:[^ ⟩]+ )*?",  # of the phrase's own words
    "opening": "[.!?:;,]|and|but|while|whereas",
    "article": "an?|the",
    "whose": "his|her|its|their|my|your",
    "colour": "|".join(sorted(COLOURS)),
    "be": "is|are|was|were|'s|'re",
    "not": "not|n't|never|cannot",
    "have": "wear(?:s|ing)?|wore|ha(?:ve|s|d|ving)|got|hold(?:s|ing)?|carr(?:y|ies|ying)|"
    "us(?:e|es|ing)|(?:contain|show|depict|see)(?:s|ing)?|includ(?:e|es|ing)|dressed in",
    "seen": "visible|present|shown|seen|worn|pictured|depicted|in sight|in view|there",
    "picture": "(?:image|picture|photo|photograph|pic|shot|close[ -]?up|screenshot|snapshot|video|"
    "clip|footage|scene|view|illustration|rendering|portrait|bild|foto)s?",
    "shows": "(?:show|depict|featur|captur|display|contain|portray|present|showcas|includ|appear|"
    "seem)(?:e|s|es|ing)?|taken|(?:is|was) (?:taken|of|set|shot)|ha(?:s|ve)|where|zeigt",
    "height": "top|bottom|upper|lower",
    "side": "{height}[ -](?:left|right)|(?:left|right)(?:[ -]hand)?|top|bottom",
    "part": "side|corner|half|part|portion|edge|area|section|end",
    "very": "(?:far |very |extreme )?",
    "place": "the {very}(?P<word>{side}|middle|center|centre|back|front|(?:back|fore)ground)"
    "(?: {part})?+(?: of (?:the|this) (?:{picture}|frame))?+(?! of )",
    "stays": "(?:, )?(?:(?:that |who |which )?{be} |can be )?(?:(?:stand|sit|lie|ly|sitt|park|seat|"
    "plac|locat|position|visible|seen|shown)(?:s|ing|ed)? )?",
    "ordinal": "first|second|third|fourth|fifth|sixth|1st|2nd|3rd|4th|5th|6th",
    "comparing": "(?:left|right|top|bottom|upper|lower)-?most|left|right|lowest|foremost|"
    "(?:high|larg|bigg|small|tini|littl|tall|short|near|clos|farth|furth)e(?:r|st)",
    "limb": "(?:hand|arm|leg|foot|eye|ear|shoulder|knee|paw|wing|wrist|elbow|cheek|turn|angle)s?",
}


def setting_of(words: Sequence[str], start: int, end: int) -> str:
    """That of the phrase `words[start:end]`."""
    before = [".", *words[:start]] if start < _REACH else words[start - _REACH : start]
    return " ".join(["", *before, "⟨", *words[start:end], "⟩", *words[end : end + _REACH], ". "])


class _Cue:
    """Any of some patterns, in which `{name}` stands for that entry of `_WORDS`."""

    def __init__(self, *patterns: str) -> None:
        # Matching only at the bracket is several times as fast as searching the whole setting.
        halves = (pattern.split("⟨") for pattern in patterns)
        self._source = "|".join(f"(?<={before})⟨{after}" for before, after in halves)
        while name := regex.search(r"\{([a-z]+)\}", self._source):
            self._source = self._source.replace(name[0], f"(?:{_WORDS[name[1]]})")

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        return regex.compile(self._source)

    def __call__(self, setting: str) -> regex.Match[str] | None:
        return self._pattern.match(setting, setting.index("⟨"))


DENYING_WORDS = frozenset(
    """absence absent cannot devoid empty free instead kein keine keinem keinen keiner lack lacking
    lacks minus missing n't neither never no nor not ohne rather statt t weder without
    """.split()  # noqa: SIM905
)
"""A caption that says of a noun that it is absent has one of these tokens."""

_DENIED = _Cue(
    r"(?<! {article}) ⟨ (?:no|neither|nobody|no-one|none|kein\w*|niemand\w*) (?!longer|more than)",
    r" (?:(?<! {article} )no|without|lack(?:s|ing)?|minus|nor|rather than|ohne|weder|statt) ⟨",
    r" (?:instead|free|devoid|empty|absence|lack|(?:no|any) (?:signs?|traces?)) of ⟨",
    r" (?:{not}|without|no longer|nobody|no one) (?:(?:be|been|is|even|\w+ly|\w+ to) )*{have} ⟨",
    r" (?:there {be} {not}|(?:,|but|and|this is|it {be}) not|{be} missing) ⟨",
    r" missing ⟨ (?:an?|{whose}) ",
    r" ⟨ (?:\w+ )?missing \w",
    r" ⟨ {some}⟩ {be} (?:missing|absent|{not} {seen}) (?!{article} |{whose} )",
    r" ⟨ {some}⟩ (?:can |ca )?{not} be seen ",
)
_ALSO_DENIED = _Cue(
    r" (?:or|nor|oder|noch) ⟨",
    r" , ⟨ {some}⟩ (?:, (?:\w+ ){1,3})*(?:, )?(?:or|nor|oder) ",
    # "Without helmet and gloves" lacks both, but "with no shirt and blue shorts" has the shorts.
    r" (?:without|ohne|{not} {have}) [\w, ]+ (?:,|and|und) ⟨"
    r"(?! (?:{article}|{whose}|{some}{colour}) )",
)
_PICTURE_ITSELF = _Cue(
    r" ⟨ (?:this|these|dies\w+) {some}(?:{picture}|frame) ⟩",
    r" (?:in|of|within|throughout|across|from|into) ⟨ the (?:\w+ )?(?:{picture}|frame) ⟩",
    r" (?:im|auf) ⟨ (?:dem )?{picture} ⟩",
    r" ⟨ {some}{picture} ⟩ {shows} ",
    r" (?:{opening}|{be}|{shows}|in|tak\w+|took|see|close up) ⟨ {some}{picture} ⟩ of ",
    r" (?:this|it|here) {be} ⟨ {some}{picture} ⟩",
    r" \. ⟨ the {picture} ⟩ {be} (?!on |hang|hung)",
    r" ⟨ {some}(?:(?:scene|close[ -]?ups?|view|footage) ⟩|close ⟩ ups? )",
    r" ⟨ (?:the )?{very}(?:{side}|upper|lower|middle|central) {part} ⟩",
    r" (?:at|on|in|near|from|to|towards?) ⟨ the {very}{side} ⟩",
    r" (?:in|at) ⟨ the {very}back ⟩",
    r" (?:(?:look|smil|star|pos|wav|near|clos|far|furth|away)\w* \w+|fac\w+|nearest) "
    r"⟨ the (?:camera|viewer) ⟩",
)


def is_denied(setting: str, follows_denied: bool) -> bool:
    """Whether the thing is said not to be there.

    Args:
        follows_denied: Whether only commas and conjunctions part it from one that is.
    """
    return bool(_DENIED(setting) or (follows_denied and _ALSO_DENIED(setting)))


def is_picture_itself(setting: str) -> bool:
    """As in "this image" and "the top left corner", but not in "a picture hangs on the wall"."""
    return _PICTURE_ITSELF(setting) is not None


_ORDERS = {
    "left leftmost": Which(right=-1),
    "right rightmost": Which(right=1),
    "top upper topmost uppermost higher highest": Which(low=-1),
    "bottom lower lowest bottommost lowermost": Which(low=1),
    "middle center centre central": Which(central=1),
    "larger largest bigger biggest": Which(large=1),
    "smaller smallest tinier tiniest littler littlest": Which(large=-1),
    "big large": Which(large=1, force=0.5),
    "small": Which(large=-1, force=0.5),
    "taller tallest": Which(tall=1),
    "shorter shortest": Which(tall=-1),
    # A nearer thing looks larger, and stands lower in the picture.
    "nearer nearest closer closest foremost front": Which(large=0.5, low=0.5),
    "farther farthest further furthest back": Which(large=-0.5, low=-0.5),
    "foreground": Which(large=0.5, low=0.5, force=0.3),
    "background": Which(large=-0.5, low=-0.5, force=0.3),
}
_WHICH = {word: which for words, which in _ORDERS.items() for word in words.split()}
_RANKS = {word: rank % 6 for rank, word in enumerate(_WORDS["ordinal"].split("|"))}

_PLACED = _Cue(
    r" ⟨ (?:the )?(?P<rank>{ordinal}) {some}⟩ from (?:the )?(?P<word>{side}|front|back) ",
    r" ⟨ {some}⟩ {stays}(?:the )?(?P<rank>{ordinal}) from (?:the )?(?P<word>{side}|front|back) ",
    r" ⟨ {some}⟩ {stays}(?:(?:farthest|furthest|most) )?(?:on|at|in|to|near|towards?) {place} ",
    r" ⟨ {some}⟩ {stays}(?:on|at|in) (?P<word>left|right|front|back|middle) (?:[.,]|and|{be}) ",
    r" ⟨ {some}⟩ (?:, )?(?P<word>{side}) \. ",
    r" ⟨ {some}⟩ {stays}(?P<word>(?:near|clos|farth|furth)e(?:r|st)) "
    r"(?:away \.|(?:away )?(?:to |from )?(?:us|the camera|the viewer) )",
    r" {opening} (?:on|at|in|to) {place} (?:, )?(?:(?:there )?{be} |we (?:can )?see )?⟨",
)
_COMPARED = _Cue(
    r" ⟨ (?!{whose} ){some}(?:(?P<rank>{ordinal}) )?{very}"
    r"(?P<word>(?:{height}[ -])?{comparing}) (?!(?<= (?:left|right) ){some}{limb} ⟩)",
    r" ⟨ (?:the )?(?P<word>{height}) (?!hat |half |body |{limb} |⟩)",
)
_DESCRIBED = _Cue(r" ⟨ the (?P<word>middle|center|centre|central|big|large|small) (?!age|⟩)")


class Choice(NamedTuple):
    """Which of its kind a phrase means.

    Attributes:
        words: Those of the phrase's own that say nothing of how the thing looks.
        is_of_wearer: Whether it is about whoever wears the thing, as "on the left" is in "a man in
            a red shirt on the left".
    """

    which: Which
    words: Sequence[str]
    is_of_wearer: bool


def choice_of(setting: str) -> Choice | None:
    placed, compared = _PLACED(setting), _COMPARED(setting)
    if (found := placed or compared or _DESCRIBED(setting)) is None:
        return None
    said, ordinal = found["word"], found.groupdict().get("rank") or "first"
    parts = [_WHICH[word] for word in regex.findall(r"\w+", said) if word in _WHICH]
    which = Which(*map(sum, zip(*parts, strict=True)))
    which = which._replace(rank=_RANKS[ordinal], force=parts[0].force)
    words = [ordinal, *said.split()] if placed or compared else []
    is_scenery = said.endswith("ground") and " with ⟨" in setting  # "with hills in the background"
    return Choice(which, words, placed is not None and not is_scenery)


_RELATIONS: dict[Relation, str] = {
    "left": r" left(?:[ -]hand)?(?: side)? (?:of|to) ⟨",
    "right": r" right(?:[ -]hand)?(?: side)? of ⟨",
    "above": r" (?:above|atop|on top of) ⟨",
    "under": r" (?:under|underneath|below|beneath) ⟨",
    "behind": r" behind ⟨",
    "in front": r" in front of ⟨",
    "away": r" (?:far|farther|farthest|further|furthest)(?: away)? from ⟨",
    "beside": r" (?:beside|alongside|near|nearest|(?:next|close[rs]?t?|nearest) to) ⟨",
}
_RELATED = _Cue(*(f"{pattern}()" for pattern in _RELATIONS.values()))  # a group tells which fits
_NOT_RELATED = _Cue(r" {not} (?:\w+ ){1,4}⟨")


def relation_of(setting: str) -> Relation | None:
    """How an earlier thing lies to this one, as in "... under ⟨ the table ⟩"."""
    if (found := _RELATED(setting)) is None or _NOT_RELATED(setting):
        return None
    return list(_RELATIONS)[found.groups().index("")]
