import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Mention
from cvae_grounding.data.formats.flickr30k_raw import read_release

LINE = (
    "[/EN#1/animals/other Two Dogs] , wet , chase [/EN#2/other a ball] and [/EN#3/other a kite] on "
    "[/EN#4/scene a lawn] near [/EN#5/other a hat] all [/EN#0/notvisual day] .\n"
)
BOX = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
XML = f"""<annotation><size><width>500</width><height>375</height><depth>3</depth></size>
<object><name>1</name>{BOX.format(11, 41, 120, 301)}</object>
<object><name>1</name><name>2</name>{BOX.format(130, 21, 221, 280)}</object>
<object><name>3</name>{BOX.format(1, 1, 5, 5)}</object>
<object><name>4</name><nobndbox>0</nobndbox><scene>1</scene></object></annotation>"""


def write(folder, sentences=LINE, xml=XML):
    for name, text in (("Sentences/77.txt", sentences), ("Annotations/77.xml", xml)):
        (folder / name).parent.mkdir()
        if text is not None:
            (folder / name).write_text(text)
    return folder


def test_a_boxed_phrase_becomes_its_last_word_and_the_box_around_its_chain(tmp_path):
    _, samples = read_release(write(tmp_path), ["dog", "ball", "lawn", "hat", "day"])
    (sentence,) = samples["77"].sentences
    text = "Two Dogs wet chase a ball and a kite on a lawn near a hat all day"
    assert (samples["77"].size, sentence.tokens) == ((500, 375), tuple(text.split()))
    assert sentence.mentions == (
        Mention(1, "dog", ((10, 20, 220, 300),), (0,)),
        Mention(5, "ball", ((129, 20, 220, 279),), (0,)),
    )


def test_without_a_class_list_the_common_words_are_the_classes(tmp_path):
    classes, _ = read_release(write(tmp_path, LINE * 99 + "[/EN#1/animals A dog] sits"))
    assert classes == ("dog",)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"xml": None}, r"77\.xml: no such file"),
        ({"xml": XML[:90]}, r"77\.xml: not valid XML"),
        ({"xml": "<annotation/>"}, r"77\.xml: .*no 'size/width'"),
        ({"sentences": "[/EN#1/animals Two dogs"}, r"77\.txt: .*never closed"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_release(write(tmp_path, **files))
