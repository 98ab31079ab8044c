import pytest
import torch

from cvae_grounding.model import linear


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize(
    ("rows", "amd_with_avx512", "wanted"),
    [(1, True, False), (8, False, True), (800, False, False), (800, True, True)],
)
def test_many_rows_go_to_onednn_only_where_it_is_faster(monkeypatch, rows, amd_with_avx512, wanted):
    monkeypatch.setattr(linear, "_is_amd_with_avx512", lambda: amd_with_avx512)
    with torch.no_grad():
        assert linear.suits_onednn(torch.zeros(rows, 512), torch.zeros(512, 512)) is wanted
