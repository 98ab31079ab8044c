"""Text that Excel has saved as plain CSV, which does not say what code page it is in."""

from pathlib import Path

from cvae_grounding.core.errors import InputError

# By code page, the letters beyond ASCII of each of its main languages.
_WESTERN = ("àâæçéèêëîïôœùûü", "áéíñóúüºª", "àáâãçéêíóôõúºª", "àèéìòóù", "åäæéöøßü")
_OTHERS = {
    "cp1250": ("ąćęłńóśźż", "áäčďéěíľňóôřšťúůýž", "áéíóöőúüű", "čćđšž", "ăâîşţ"),
    "cp1254": ("âçğıîöşûü",),
}


def western_text(data: bytes, path: Path) -> str:
    """The text in Windows-1252, unless it might as well be in another code page."""
    text = data.decode("cp1252", "replace")
    readings = {page: data.decode(page, "replace") for page in _OTHERS}
    differing = {page: other for page, other in readings.items() if other != text}
    rivals = [page for page, other in differing.items() if _fits(other, _OTHERS[page])]
    if "\ufffd" in text or rivals or (differing and not _fits(text, _WESTERN)):
        raise InputError(
            f"{path}: is not in UTF-8, and its letters could be those of several code pages. Save "
            'it as UTF-8, which Excel calls "CSV UTF-8".'
        )
    return text


def _fits(text: str, alphabets: tuple[str, ...]) -> bool:
    letters = {letter for letter in set(text.lower()) if letter.isalpha() and not letter.isascii()}
    return any(letters <= set(alphabet) for alphabet in alphabets)
