import json
from pathlib import Path

import pytest

from tests.media import write_pictures


@pytest.fixture
def predictions(monkeypatch, tmp_path):
    """Writes lines into `predictions/`, in an empty folder, and draws their pictures."""
    monkeypatch.chdir(tmp_path)

    def write(*lines):
        Path("predictions").mkdir(exist_ok=True)
        Path("predictions/predictions.jsonl").write_text("\n".join(map(json.dumps, lines)))
        sources = {str(line.get("source")) for line in lines if isinstance(line, dict)}
        write_pictures(Path(), sorted(name for name in sources if name.startswith("photos/")))
        return "predictions"

    return write
