"""Reading pickles without running what is in them."""

import pickle
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import require_file

_ALLOWED = {
    ("_codecs", "encode"),
    ("collections", "OrderedDict"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # as NumPy 1 named it
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return super().find_class(module, name)


def read_pickle(path: Path) -> Any:
    """Lists, dicts, strings, numbers and NumPy arrays, pickled by Python 2 or 3."""
    with require_file(path).open("rb") as file:
        try:
            return _PlainUnpickler(file, encoding="latin1").load()
        except Exception as error:  # damaged pickles raise almost anything
            raise InputError(
                f"{path}: not a pickle of plain data and NumPy arrays ({error}). "
                "Download it again from its publisher."
            ) from None
