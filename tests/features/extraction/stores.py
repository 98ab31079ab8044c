"""Comparing features, within the rounding of a store."""

import numpy as np

from cvae_grounding.features.store import FeatureStore


def assert_same(first, second):
    for part, values in vars(first).items():
        if values is None or part == "timing":
            assert getattr(second, part) == values
        else:
            np.testing.assert_allclose(values, getattr(second, part), 2e-3, 2e-3)


def assert_same_stores(*paths):
    first, second = map(FeatureStore, paths)
    assert (set(first.ids), first.layout) == (set(second.ids), second.layout)
    assert first.classifier().names == second.classifier().names
    np.testing.assert_allclose(first.classifier().weight, second.classifier().weight, atol=1e-5)
    for name in first.ids:
        assert_same(first.read(name), second.read(name))
