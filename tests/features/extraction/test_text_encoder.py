import torch

from cvae_grounding import ExtractorSettings
from cvae_grounding.features.extraction.text_encoder import TextEncoder


def test_a_long_phrase_keeps_its_noun_and_company_changes_nothing(detector):
    long = "very " * 20
    texts = [f"{long} dog", f"{long} cat", f"so {long} dog", "dog", "a red ball", "cat"]
    rows = TextEncoder.load(ExtractorSettings(detector=str(detector)))(texts)
    assert not torch.allclose(rows[0], rows[1], atol=1e-3)
    torch.testing.assert_close(rows[0], rows[2])
    alone = TextEncoder.load(ExtractorSettings(detector=str(detector)))
    torch.testing.assert_close(torch.cat([alone([text]) for text in texts]), rows)
