import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvae_grounding.text.languages import ENGLISH, GERMAN
from cvae_grounding.text.tagging import _tagger, viterbi

WORDS = st.from_regex(
    r"(a|The|her|that|Light|leaves|swing|'s|,|\.|-|2|``|die|Sie|einen|laufen|Essen|[a-zAé犬]{1,7})",
    fullmatch=True,
)


@pytest.mark.parametrize("language", [ENGLISH, GERMAN], ids=["en", "de"])
@settings(deadline=None)
@given(words=st.lists(WORDS, max_size=12), cased=st.booleans())
def test_the_tags_are_those_of_hantas_own_search(language, words, cased):
    assert viterbi(words, language, cased) == _tagger(language).tag_sent(words, 0, cased)
