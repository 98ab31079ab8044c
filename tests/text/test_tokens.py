import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvae_grounding.text.tokens import token_spans, tokenize


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("  A Dog's ball, 3.5 m", ["A", "Dog", "'s", "ball", "3.5", "m"]),
        ("Cafe\u0301 Ma\u0308nner ok", ["Cafe\u0301", "Ma\u0308nner", "ok"]),
        ("a \ufb01sh… the dog’s bone", ["a", "\ufb01sh", "the", "dog", "’s", "bone"]),
        ("İstanbul 🐕 skate\u00adboard 👨‍👩‍👧 x", ["İstanbul", "skate\u00adboard", "x"]),
    ],
)
def test_spans_spell_the_words_as_they_were_written(text, words):
    assert [text[start:end] for start, end in token_spans(text)] == words


@given(st.text("aZß İﬁ½’'-.,\u00ad\u0301ö🐕\uff13\u00a0Σ", max_size=30) | st.text(max_size=30))
def test_each_token_has_a_span_that_holds_it(text):
    spans = token_spans(text)
    assert spans == sorted(spans)
    for token, (start, end) in zip(tokenize(text), spans, strict=True):
        assert 0 <= start < end <= len(text)
        # Out of its word, a final sigma is lower-cased as any other, and `'s` loses its `'`.
        assert token.casefold().lstrip("'") in " ".join(tokenize(text[start:end])).casefold()


@given(st.lists(st.sampled_from([*"aN1_'-., \x1f", "n't", "'s", "'ll"])).map("".join))
def test_ascii_text_is_split_as_any_other(text):
    assert tokenize(f"{text} é") == (*tokenize(text), "é")
    assert token_spans(f"{text} é")[:-1] == token_spans(text)
