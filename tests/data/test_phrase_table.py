import pickle

from cvae_grounding import Sample, Sentence, tokenize
from cvae_grounding.data.phrase_table import PhraseTable
from cvae_grounding.text.languages import ENGLISH
from cvae_grounding.text.phrases import parse

CAPTIONS = [
    ["A man in a red hat on the left", "It is raining", "Two cats under the smaller table"],
    [],
    ["A man in a red hat on the left", "A man holds his dogs"],
]
SAMPLES = [
    Sample(str(number), tuple(Sentence(tokenize(text), text=text) for text in texts))
    for number, texts in enumerate(CAPTIONS)
]


def find(sentence):
    return parse(sentence, ENGLISH).phrases()


def test_it_gives_back_the_phrases_that_were_found_in_a_worker_too():
    table = pickle.loads(pickle.dumps(PhraseTable(SAMPLES, find)))
    wanted = [list(map(find, sample.sentences)) for sample in SAMPLES]
    assert repr(list(table)) == repr(wanted)  # which tells True from 1


def test_a_repeated_caption_is_parsed_once():
    asked = []
    PhraseTable(SAMPLES, lambda sentence: asked.append(sentence.text) or [])
    assert sorted(asked) == sorted({text for texts in CAPTIONS for text in texts})
