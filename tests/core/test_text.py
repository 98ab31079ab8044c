"""Text in the encodings that people save it in, and configs past the limits."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cvae_grounding import InputError
from cvae_grounding.core.io.files import read_text, read_yaml

PRINTABLE = st.characters(categories=["L", "M", "N", "P", "S", "Zs"])


@given(st.text(PRINTABLE, max_size=8), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
@example("€5", "utf-8")
def test_unicode_reads_back(tmp_path_factory, words, encoding):
    path, text = tmp_path_factory.getbasetemp() / "text", f"id,caption\na.jpg,A dog {words} runs\n"
    path.write_text(text, encoding)
    assert read_text(path) == text


@pytest.mark.parametrize("words", ["café", "€5", "Größe", "l’été — «déjà»", "ação", "35°"])
def test_what_excel_saves_reads_back(tmp_path, words):
    (tmp_path / "c.csv").write_text(text := f"id,caption\na.jpg,A {words}\n", "cp1252")
    assert read_text(tmp_path / "c.csv") == text


def test_a_file_that_is_no_text_is_refused(tmp_path):
    (tmp_path / "c.csv").write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_text(tmp_path / "c.csv")


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize("text", ["[" * 600, "[" * 60 + "]" * 60, "&a [*a]", ALIASES], ids=range(4))
def test_a_config_that_is_too_deep_or_too_wide_is_refused(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match="nested more than 50 deep"):
        read_yaml(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Mały chłopiec gra w piłkę", "cp1250"),
        ("Pies biegnie po plaży", "cp1250"),
        ("Černý pes běží přes řeku", "cp1250"),
        ("Dječak trči", "cp1250"),
        ("Egy nő fűben ül", "cp1250"),
        ("Küçük bir çocuk ağaçta", "cp1254"),
        ("Собака бежит", "cp1251"),
        ("一只狗在草地上跑", "gbk"),
    ],
)
def test_another_code_page_is_refused(tmp_path, words, encoding):
    (tmp_path / "c.csv").write_text(f"id,caption\na.jpg,{words}\n", encoding)
    with pytest.raises(InputError, match="several code pages"):
        read_text(tmp_path / "c.csv")
