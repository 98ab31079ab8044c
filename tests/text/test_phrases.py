import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvae_grounding import Sentence, tokenize
from cvae_grounding.text.english import group_size
from cvae_grounding.text.languages import ENGLISH, GERMAN
from cvae_grounding.text.phrases import parse
from cvae_grounding.text.tagging import apparent_language


def phrases(text, language=ENGLISH, extents=None):
    return parse(Sentence(tokenize(text), text=text), language).phrases(extents)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A brown dog jumps over a wooden fence.", "a brown dog | a wooden fence"),
        ("A man in red and a man in blue", "a man | red | a man | blue"),
        (
            "A black and white dog on a snow covered hill",
            "a black and white dog | a snow covered hill",
        ),
        ("A man wearing shorts rides a bike", "a man | shorts | a bike"),
        ("A group of people stand in front of a church", "a group of people | a church"),
        ("A cat sits on top of the roof of a house", "a cat | the roof | a house"),
        ("A girl with a hat, scarf, gloves and boots", "a girl | a hat | scarf | gloves | boots"),
        ("One dog chases another in the background", "one dog | another"),
        ("A woman holds the child's hand", "a woman | the child | hand"),
        ("Tighten the flange with a torque wrench", "the flange | a torque wrench"),
        ("A quokka sleeps near a water sports event", "a quokka | a water sports event"),
        ("It is raining", ""),
        ("hook, specimen bag, scissors", "hook | specimen bag | scissors"),
        ("swing; slide", "swing | slide"),
        ("storage tank", "storage tank"),
        ("woman climbing stairs", "woman | stairs"),
        ("man running", "man"),
        ("woman swing golf ball", "woman | golf ball"),
        ("a woman tennis player", "a woman tennis player"),
        ("boy swing the baseball", "boy | the baseball"),
        ("A girl scout pushes a baby swing", "a girl scout | a baby swing"),
    ],
)
def test_english_phrases(text, expected):
    tokens = tokenize(text)
    assert " | ".join(" ".join(tokens[p.start : p.end]) for p in phrases(text)) == expected


@pytest.mark.parametrize(
    ("noun", "lemma", "count"),
    [
        ("some cookies", "cookie", None),
        ("two valves", "valve", 2),
        ("the leaves", "leaf", None),
        ("three women", "woman", 3),
        ("her glasses", "glasses", 1),
        ("a crowd", "crowd", None),
        ("a bus", "bus", 1),
        ("a grasper", "grasper", 1),
        ("eleven ships", "ship", 11),
    ],
)
def test_lemmas_and_numbers(noun, lemma, count):
    last = phrases(f"A photographer looks at {noun}.")[-1]
    assert (last.lemma, last.count) == (lemma, count)


@pytest.mark.parametrize("noun", ["the stairs", "two dogs", "a crowd", "her jeans", "some cups"])
def test_a_class_word_and_its_phrase_name_as_many_things(noun):
    last = phrases(text := f"A photographer looks at {noun}.")[-1]
    assert group_size(tokenize(text), last.head) == last.count


def test_each_shirt_belongs_to_its_own_man():
    found = phrases("A man in a red shirt and jeans talks to a man wearing a blue shirt.")
    assert [(p.lemma, p.owner) for p in found] == [
        ("man", None),
        ("shirt", 0),
        ("jeans", 0),
        ("man", None),
        ("shirt", 3),
    ]
    assert [p.owner for p in phrases("A man in red and a man in blue")] == [None, 0, None, 2]


def test_another_means_the_earlier_noun():
    assert phrases("A black dog chases a brown one")[1].words == ("brown", "dog")


def test_the_noun_of_a_long_given_phrase_is_its_first():
    text = "The tall man in a red shirt waves"
    assert [p.lemma for p in phrases(text, extents=[(4, 7), (0, 7)])] == ["shirt", "man"]


@pytest.mark.parametrize("spell", [str, str.lower])
def test_german_nouns_lemmas_and_plurals(spell):
    text = "Zwei Männer und ein kleines Mädchen spielen mit den Hunden eines Bauern auf der Wiese."
    found = [(p.lemma, p.count) for p in phrases(spell(text), GERMAN)]
    assert found == [("mann", 2), ("mädchen", 1), ("hund", None), ("bauer", 1), ("wiese", 1)]


WORDS = "a the of in and , 's one another red dog dogs two ein Hund front 3 - é 漢 " + "x" * 300


@given(st.lists(st.sampled_from(WORDS.split()), max_size=12), st.sampled_from([ENGLISH, GERMAN]))
def test_phrases_are_in_order_and_never_overlap(words, language):
    text, done = " ".join(words), 0
    for index, phrase in enumerate(phrases(text, language)):
        assert done <= phrase.start <= phrase.head < phrase.end <= len(tokenize(text))
        assert phrase.owner is None or phrase.owner < index
        done = phrase.end


@pytest.mark.parametrize("stated", ["en", "de"])
@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("A dog is running through the snow with a stick in its mouth", "en"),
        ("Ein Hund läuft mit einem Stock durch den Schnee", "de"),
        ("Un chien noir traverse la neige avec un bâton dans sa gueule", "other"),
    ],
)
def test_the_language_of_a_text(text, code, stated):
    assert apparent_language(tokenize(text), stated) == code


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("grasper hook clipper irrigator gallbladder cystic duct bipolar trocar", "en"),
        ("A café with a piñata", "en"),
        ("A man in El Paso", "en"),
        ("Ein Hund", "de"),
        ("Un chien sur la plage", "other"),
    ],
)
def test_jargon_is_english_and_a_short_foreign_text_is_not(text, code):
    assert apparent_language(tokenize(text), "en") == code
