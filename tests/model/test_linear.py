import pytest
import torch

from cvae_grounding.model import linear


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize(
    ("rows", "amd_with_avx512", "training", "wanted"),
    [
        (1, True, False, False),
        (8, False, False, True),
        (8, False, True, False),
        (800, False, False, False),
        (8, True, True, True),
        (800, True, False, True),
        (800, True, True, False),
    ],
)
def test_products_go_to_onednn_only_where_it_is_faster(
    monkeypatch, rows, amd_with_avx512, training, wanted
):
    monkeypatch.setattr(linear, "_is_amd_with_avx512", lambda: amd_with_avx512)
    with torch.set_grad_enabled(training):
        assert linear.suits_onednn(torch.zeros(rows, 512), torch.zeros(512, 512)) is wanted
