"""The verbs of English instructions. A tagger takes "heat oil" for a kind of oil."""

# ruff: noqa: SIM905

from collections.abc import Iterator, Sequence

from cvae_grounding.text.english import ARTICLES, DANGLING

_ALSO_THINGS = frozenset(
    """brush chop cook crack dip drain drop dust fold fry grate grease grill layer lift mash mince
    mix peel place plate press roast roll scoop shake sieve slice spray spread squash stack stuff
    toast whip whisk wrap""".split()
)
_VERBS = _ALSO_THINGS | frozenset(
    """add bake baste beat blanch blend boil break coat combine crush cut deep-fry dice drizzle
    fill flip garnish grab grind heat hold insert knead lay marinate melt pour preheat pull push put
    rinse rub saute sauté scrape sear season serve shred sift simmer soak sprinkle squeeze stir
    strain taste toss transfer trim wash wipe""".split()
)
_OPENERS = ("", ")", "then", "now", "first", "next", "finally", "please", "gently")
_NO_OBJECT = DANGLING - ARTICLES - {"each", "her", "his", "its", "my", "our", "some", "your"}


def command_verbs(sentence: Sequence[str]) -> Iterator[int]:
    """Their places among a sentence's words and punctuation marks."""
    words, is_command = ["", *(word.lower() for word in sentence), ""], False
    for at, (before, word, after) in enumerate(zip(words, words[1:], words[2:], strict=False)):
        if word not in _VERBS or after == "of":
            continue
        has_object = after[:1].isalnum() and after not in _NO_OBJECT
        if before in _OPENERS:  # "season with salt" is a command, and "toast with jam" is not
            is_verb = has_object or (word not in _ALSO_THINGS and after in ("with", "and"))
        else:
            is_verb = is_command and (before == "and" or (before == "," and has_object))
        if is_verb:
            is_command = True
            yield at
