"""Whatever is written to a store is read back."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cvae_grounding import Features, FeatureStore, StoreWriter

IDS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1)
PARTS = st.sets(st.sampled_from(["scores", "global_feature", "grid", "frames", "position"]))


def random_features(rng, parts, width):
    def values(*shape):  # which float16 holds exactly
        return (rng.integers(-1024, 1024, shape) / 64).astype(np.float32)

    count, frame_count = rng.integers(1, 7), int(rng.integers(1, 4))
    optional = {
        "scores": rng.integers(64, size=count) / 64,
        "global_feature": values(3),
        "grid": values(rng.integers(1, 5), 2),
        "frames": rng.integers(frame_count, size=count),
        "position": values(4),
    }
    return Features(
        size=tuple(rng.integers(1, 5000, 2).tolist()),
        boxes=np.sort(rng.random((count, 4), np.float32) * 5000),
        regions=values(count, width),
        frame_count=frame_count if "frames" in parts else 1,
        **{name: optional[name] for name in parts},
    )


@settings(max_examples=15)
@given(
    ids=st.lists(IDS, min_size=1, max_size=5, unique=True),
    parts=PARTS,
    width=st.integers(1, 5),
    dtype=st.sampled_from(["float16", "float32"]),
    seed=st.integers(0, 2**31),
)
def test_any_samples_come_back_as_they_went_in(tmp_path_factory, ids, parts, width, dtype, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("store") / "features.h5"
    samples = {name: random_features(rng, parts, width) for name in ids}
    with StoreWriter(path, "made up", dtype) as writer:
        for name, features in samples.items():
            writer.add(name, features)
    store = FeatureStore(path)
    assert list(store.ids) == ids
    for name, features in samples.items():
        np.testing.assert_equal(vars(store.read(name)), vars(features))
