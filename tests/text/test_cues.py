import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvae_grounding import Sentence, tokenize
from cvae_grounding.core.samples import Which
from cvae_grounding.data.phrases import absent_phrases
from cvae_grounding.text.languages import ENGLISH, GERMAN
from cvae_grounding.text.phrases import parse


def parsed(text, language=ENGLISH):
    return parse(Sentence(tokenize(text), text=text), language)


def things(text, language=ENGLISH):
    """What the detector is asked for."""
    return " | ".join(" ".join(phrase.words) for phrase in parsed(text, language).phrases())


@pytest.mark.parametrize(
    ("text", "present", "absent"),
    [
        ("A rider with no helmet", "rider", "helmet"),
        ("A street without cars, buses or people", "street", "car bus people"),
        ("A man who isn't wearing a shirt or shoes rides a bike", "man | bike", "shirt shoe"),
        ("a man isn ' t wearing a tie", "man", "tie"),
        ("A worker without hard hat and safety vest", "worker", "hat vest"),
        ("A room with neither a chair nor a table", "room", "chair table"),
        ("There aren't any clouds in the sky", "sky", "cloud"),
        ("A dog, not a cat, lies on the sofa", "dog | sofa", "cat"),
        ("A bike with a missing wheel", "bike", "wheel"),
        ("A cyclist lacking a helmet", "cyclist", "helmet"),
        ("People are not visible in the street", "street", "people"),
        ("The helmet is missing.", "", "helmet"),
        ("A man without a hat and a woman with a hat", "man | woman | hat", "hat"),
        ("A boy with no shirt and blue shorts", "boy | blue shorts", "shirt"),
        ("A boy without a shirt and blue shorts", "boy | blue shorts", "shirt"),
        ("no hardhat, vest, gloves", "vest | gloves", "hardhat"),
        ("A dog is not on the sofa", "dog | sofa", ""),
        ("Not only a dog but also a cat", "dog | cat", ""),
        ("A man jumps without touching the bar", "man | bar", ""),
        ("A no parking sign", "parking sign", ""),
    ],
)
def test_what_is_said_to_be_absent_is_no_phrase(text, present, absent):
    denied = absent_phrases(Sentence(tokenize(text), text=text), "en")
    assert (things(text), " ".join(phrase.lemma for phrase in denied)) == (present, absent)


def test_so_it_is_in_german():
    assert things("Ein Mann ohne Helm hat kein Fahrrad", GERMAN) == "mann"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("In this image we can see a ball.", "ball"),
        ("A blurry black and white photo of two dogs", "dogs"),
        ("a close - up of a dog ' s face", "dog | face"),
        ("a close up photo of a bee", "bee"),
        ("The image shows a cat in the top left corner. The overall atmosphere is calm.", "cat"),
        ("A girl smiles at the camera", "girl"),
        ("A picture hangs above a sofa", "picture | sofa"),
        ("A girl holds a photograph and a camera", "girl | photograph | camera"),
        ("WOMAN: The ball is red. MAN 2: Get the rope!", "ball | rope"),
        ("- Dr Lee (shouting): Where is the boat?", "boat"),
        ("(phone ringing) Pick up the cup [door slams] (DOG BARKING)", "cup"),
        ("♪ a song about a train ♪", ""),
        ("A dog (a beagle) on a lawn", "dog | beagle | lawn"),
        ("['dog', 'ball']", "dog | ball"),
        ("a man in a white t - shirt", "man | white t-shirt"),
        ("Salt &amp; pepper in a man&#39;s hand", "salt | pepper | man | hand"),
        ("A &quot;stop&quot; sign", "stop sign"),
        ("<image>\nA dog<br>A cat</s>", "dog | cat"),
        ("**Objects:**\n- A red ball\n\n1. Dog\n2. Cat", "red ball | dog | cat"),
        ("dog\r\ncat\r\nred ball\r\ntraffic light", "dog | cat | red ball | traffic light"),
        ("A man in a red\nshirt rides a bike", "man | red shirt | bike"),
        ("Chop the onion", "onion"),
        ("Pour water into the pot", "water | pot"),
        ("Heat oil in a pan, then slice tomatoes and mix", "oil | pan | tomatoes"),
        ("season with salt. Crack eggs into a bowl", "salt | eggs | bowl"),
        ("Slice of pizza in a pan", "slice of pizza | pan"),
    ],
)
def test_only_things_in_the_picture_are_phrases(text, expected):
    assert things(text) == expected


LEFT, RIGHT = Which(right=-1), Which(right=1)


@pytest.mark.parametrize(
    ("text", "asked", "expected"),
    [
        ("the dog on the left sleeps", "dog", [LEFT]),
        ("the leftmost dog", "dog", [LEFT]),
        ("On the right side of the picture is a dog", "dog", [RIGHT]),
        ("A dog is on the left and a cat is on the right", "dog | cat", [LEFT, RIGHT]),
        ("the man in a red shirt on the left", "man | red shirt", [LEFT, None]),
        ("the second dog from the right", "dog", [RIGHT._replace(rank=1)]),
        ("the third largest dog", "dog", [Which(large=1, rank=2)]),
        ("the larger dog chases the smaller", "dog | dog", [Which(large=1), Which(large=-1)]),
        ("a cat in the top left corner", "cat", [Which(right=-1, low=-1)]),
        ("the cup on the top shelf", "cup | shelf", [None, Which(low=-1)]),
        ("the car closest to the camera", "car", [Which(low=0.5, large=0.5)]),
        ("a ball in his left hand", "ball | left hand", [None, None]),
        ("a man looks to the left", "man", [None]),
        ("the top hat of a little girl", "top hat | little girl", [None, None]),
        ("the cup to the left of the plate", "cup | plate", [None, None]),
    ],
)
def test_which_one_is_meant(text, asked, expected):
    assert (things(text), [phrase.which for phrase in parsed(text).phrases()]) == (asked, expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the cup to the left of the plate", (0, "left")),
        ("a man in a red shirt stands behind a fence", (0, "behind")),
        ("a dog chases a cat under a table", (1, "under")),
        ("a car is not far from a tree", None),
    ],
)
def test_how_two_things_lie(text, expected):
    assert parsed(text).phrases()[-1].relation == expected


_WORDS = "a no dog t - ' s [ ] ( ) : MAN &amp; <br> ⟨ ⟩ , . left the second from of up close"
_PIECES = [*_WORDS.split(), "\n"]


@given(st.lists(st.sampled_from(_PIECES), min_size=1, max_size=12), st.data())
def test_any_text_and_any_span_give_phrases_with_a_noun(pieces, data):
    text = " ".join(pieces)
    spans = [None]
    if count := len(tokenize(text)):
        start = data.draw(st.integers(0, count - 1))
        spans.append([(start, data.draw(st.integers(start + 1, count)))])
    for phrase in (p for extents in spans for p in parsed(text).phrases(extents)):
        assert phrase.start <= phrase.head < phrase.end
        assert phrase.words[len(phrase.modifiers)]
