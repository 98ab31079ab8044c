from dataclasses import replace

import pytest
import torch
from torch import nn

from cvae_grounding.features.extraction import runtime
from cvae_grounding.features.extraction.extractor import Extractor
from cvae_grounding.features.extraction.int8 import Int8Linear, level_channels, rounded
from cvae_grounding.features.extraction.settings import ExtractorSettings
from tests.media import DETECTOR_SIZE, draw_picture

needs_int8 = pytest.mark.skipif(not runtime._cpu_has_int8(), reason="needs an x86 CPU with AVX2")


def in_int8(weight, bias):
    return Int8Linear(*rounded(weight), bias)


def relative_error(found, wanted):
    return ((found - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max()


@needs_int8
@pytest.mark.parametrize("width", [63, 64])
@pytest.mark.parametrize("signs", ["mixed", "positive", "negative"])
def test_int8_is_close_to_float_at_any_scale_and_never_overflows(width, signs):
    torch.manual_seed(0)
    weight, rows = torch.randn(40, width), torch.randn(2, 5, width)
    if signs != "mixed":  # each pair of products is near the largest that there can be
        weight, rows = 1 + weight / 20, (1 + rows / 20) * (1 if signs == "positive" else -1)
    rows, bias = rows * torch.logspace(-2, 3, 5)[:, None], torch.randn(40) / 100
    assert relative_error(in_int8(weight, bias)(rows), rows @ weight.T + bias) < 0.03


@needs_int8
def test_int8_rows_do_not_affect_each_other_and_may_be_zero():
    torch.manual_seed(0)
    layer = in_int8(torch.randn(8, 16), bias := torch.randn(8))
    rows = torch.randn(3, 16) * torch.tensor([[1], [1000], [0]])
    torch.testing.assert_close(layer(rows)[:1], layer(rows[:1]))
    torch.testing.assert_close(layer(rows)[2], bias)


@needs_int8
@torch.no_grad()
def test_levelling_keeps_the_function_and_shrinks_its_rounding_error():
    torch.manual_seed(0)
    norm, linear, rows = nn.LayerNorm(64), nn.Linear(64, 32), torch.randn(50, 64)
    norm.weight[3], norm.bias[7] = 40, 90
    linear.weight[:, [3, 7]] /= 40
    wanted = linear(norm(rows))
    before = relative_error(in_int8(linear.weight, linear.bias)(norm(rows)), wanted)
    parts = norm.weight, norm.bias, linear.weight, linear.bias
    for part, levelled in zip(
        parts, level_channels(*parts, norm(torch.randn(50, 64))), strict=True
    ):
        part.copy_(levelled)
    torch.testing.assert_close(linear(norm(rows)), wanted, atol=1e-4, rtol=0)
    assert relative_error(in_int8(linear.weight, linear.bias)(norm(rows)), wanted) < before / 3


@pytest.mark.parametrize("precision", ["bf16", pytest.param("int8", marks=needs_int8)])
def test_features_are_close_to_fp32_and_the_models_files_stay(detector, siglip, precision):
    files = [folder / "model.safetensors" for folder in (detector, siglip)]
    before = [file.read_bytes() for file in files]
    settings = ExtractorSettings(detector=detector, size=DETECTOR_SIZE, appearance=siglip)
    extractors = [Extractor(replace(settings, precision=p), "cpu") for p in ("fp32", precision)]
    exact, quick = (extractor.pictures([draw_picture()])[0] for extractor in extractors)
    assert extractors[0].layout.provenance == extractors[1].layout.provenance
    assert 0 < abs(exact.global_feature - quick.global_feature).max() < 0.05
    assert 0 < abs(exact.global_appearance - quick.global_appearance).max() < 0.02
    assert [file.read_bytes() for file in files] == before


@pytest.mark.parametrize(
    ("int8", "bf16", "asked", "chosen", "warning"),
    [
        (True, "amx", "auto", "bf16", None),
        (True, True, "auto", "int8", None),
        (False, True, "auto", "bf16", None),
        (True, False, "auto", "int8", None),
        (False, False, "auto", "fp32", None),
        (True, True, "bf16", "bf16", None),
        (True, False, "bf16", "bf16", "slower than fp32"),
        (False, False, "int8", "fp32", "int8 needs"),
    ],
)
def test_the_choice_of_arithmetic(monkeypatch, caplog, int8, bf16, asked, chosen, warning):
    monkeypatch.setattr(runtime, "_cpu_has_int8", lambda: int8)
    monkeypatch.setattr(runtime, "_has_bf16", lambda device: bf16)
    monkeypatch.setattr(runtime, "cpu_has", lambda feature: bf16 == "amx")
    assert runtime.Runtime("cpu", asked).precision == chosen
    assert warning in caplog.text if warning else not caplog.text
