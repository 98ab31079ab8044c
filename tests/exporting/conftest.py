import json
from pathlib import Path

import pytest


@pytest.fixture
def predictions(monkeypatch, tmp_path):
    """Writes lines into `predictions/`, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def write(*lines):
        Path("predictions").mkdir(exist_ok=True)
        Path("predictions/predictions.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return "predictions"

    return write
