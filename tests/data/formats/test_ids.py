"""However a user's file spells a picture's name, it finds that picture and no other."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvae_grounding import InputError
from cvae_grounding.data.formats.own.ids import IdMatcher

WORDS = st.text("abé_ ", min_size=1, max_size=3)
STEMS = WORDS | st.integers(0, 99).map("{:04d}".format)
SPELLINGS = [
    str.upper,
    lambda name: name.replace(" ", "\u00a0"),
    lambda name: unicodedata.normalize("NFD", name),
    lambda name: name.replace("/", "\\"),
    lambda name: f"photos/{name}",
    lambda name: f"{name}.JPG",
]


@given(st.lists(st.tuples(WORDS, STEMS), min_size=1, unique=True), st.data())
def test_any_spelling_of_an_id_finds_it(paths, data):
    ids = ["/".join(path) for path in paths]
    name = meant = data.draw(st.sampled_from(ids))
    for respell in data.draw(st.lists(st.sampled_from(SPELLINGS), unique=True)):
        name = respell(name)
    assert IdMatcher(ids).find(name, "captions.csv") == meant
    assert IdMatcher(set(ids) - {meant}).find(name, "captions.csv") is None


@given(st.lists(st.tuples(WORDS, STEMS), unique=True), STEMS)
def test_a_bare_name_finds_its_one_file_or_is_refused(paths, stem):
    matcher = IdMatcher(map("/".join, paths))
    fitting = ["/".join(path) for path in paths if path[1] == stem]
    name = str(int(stem)) if stem.isdigit() else stem  # as a spreadsheet leaves it
    if len(fitting) > 1:
        with pytest.raises(InputError, match=r"captions\.csv: .* could mean"):
            matcher.find(name, "captions.csv")
    else:
        assert matcher.find(name, "captions.csv") == (fitting[0] if fitting else None)
