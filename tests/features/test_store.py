import multiprocessing

import h5py
import numpy as np
import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.features.store import FeatureStore

RNG = np.random.default_rng(0)
PLAIN = {
    "ids": ["a", "é"],
    "sizes": [[40, 30], [20, 10]],
    "counts": [4, 2],
    "boxes": RNG.integers(10, size=(2, 4, 4)),
    "regions": RNG.random((2, 4, 3)),
}
VIDEO = {"frames": [[0, 2, 1, 2], [0, 0, 0, 0]]}
CLASSIFIER = {
    "classifier/names": ["dog"],
    "classifier/weight": [[1.0, 2, 3]],
    "classifier/bias": [4.0],
}


@pytest.fixture
def write(tmp_path):
    """Writes a store with h5py alone. A dataset or attribute given as None is left out."""

    def write(changes=(), **attributes):
        attributes = {"format": "cvae-grounding-features", "version": 1} | attributes
        with h5py.File(tmp_path / "features.h5", "w") as file:
            file.attrs.update({k: v for k, v in attributes.items() if v is not None})
            file.update({k: v for k, v in (PLAIN | dict(changes)).items() if v is not None})
        return tmp_path / "features.h5"

    return write


def test_the_required_datasets_are_enough_and_padding_is_never_read(write):
    regions = PLAIN["regions"].copy()
    regions[1, 2:] = np.nan
    store = FeatureStore(write({"regions": regions}))
    features = store.read("é")
    assert (store.layout, store.classifier(), list(store.ids)) == (
        FeatureLayout(3),
        None,
        ["a", "é"],
    )
    assert (features.size, features.frame_count, features.frames) == ((20, 10), 1, None)
    assert features.regions.dtype == features.boxes.dtype == np.float32
    assert features.regions == pytest.approx(regions[1, :2])
    assert features.boxes.tolist() == PLAIN["boxes"][1, :2].tolist()


@pytest.mark.parametrize("ids", [[7, 8], np.array([b"7", b"8"])])
def test_ids_may_be_numbers_or_fixed_length_strings(write, ids):
    store = FeatureStore(write({"ids": ids}, format=np.bytes_("cvae-grounding-features")))
    assert list(store.ids) == ["7", "8"]


def test_int8_features_are_scaled_by_channel(write):
    shapes = {"regions": (2, 4, 3), "global": (2, 5), "grid": (2, 3, 2)}
    values = {name: RNG.integers(-127, 128, shape, np.int8) for name, shape in shapes.items()}
    scales = {f"{name}_scale": RNG.random(shape[-1]) for name, shape in shapes.items()}
    features = FeatureStore(write(values | scales | {"grid_counts": [2, 3]})).read("a")
    assert features.regions == pytest.approx(values["regions"][0] * scales["regions_scale"])
    assert features.global_feature == pytest.approx(values["global"][0] * scales["global_scale"])
    assert features.grid == pytest.approx(values["grid"][0, :2] * scales["grid_scale"])


@pytest.mark.parametrize(("frames", "rows"), [([2], [1, 3]), ([1, 0], [0, 2]), ([5], [0, 1, 2, 3])])
def test_chosen_frames_give_their_regions_or_all_if_they_have_none(write, frames, rows):
    store = FeatureStore(write(VIDEO | {"scores": PLAIN["regions"][..., 0]}))
    np.testing.assert_equal(vars(store.read("a", frames)), vars(store.read("a").select(rows)))
    assert store.frame_count("a") == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"counts": None}, "`counts` is missing"),
        ({"regions": None, "regions/a": [1.0]}, "`regions` is missing"),
        ({"regions": np.ones((2, 4, 3), np.int8)}, "`regions_scale` is missing"),
        ({"regions": np.ones((2, 4, 3), np.uint8)}, "`regions` cannot be of type uint8"),
        ({"counts": ["4", "2"]}, "`counts` cannot be of type"),
        ({"regions": np.ones((2, 5, 3))}, r"`regions` has shape \(2, 5, 3\) where \(2, 4,"),
        ({"boxes": np.ones((2, 4))}, "`boxes` has shape"),
        ({"ids": ["a", "a"]}, "occur twice"),
        ({"counts": [5, 2]}, "between 0 and 4"),
        ({"counts": [np.nan, 2]}, "between 0 and 4"),
        ({"sizes": [[0, 1], [1, 1]]}, "`sizes` must be 1 or more"),
        (CLASSIFIER | {"classifier/bias": None}, "`classifier/bias` is missing"),
        (CLASSIFIER | {"classifier/weight": [[1.0]]}, "`classifier/weight` has shape"),
        (CLASSIFIER | {"classifier/bias": [np.inf]}, "`classifier` holds NaN or infinity"),
        (VIDEO | {"frame_counts": [2, 1]}, "`frames` of 'a' must lie between 0 and 1"),
        (VIDEO | {"counts": [0, 2]}, "'a' has no regions"),
        ({"regions": np.full((2, 4, 3), np.nan, np.float16)}, "regions of 'a' hold NaN"),
        ({"global": np.full((2, 3), -np.inf, np.float16)}, "global_feature of 'a' hold NaN"),
        ({"ids": ["b", "c"]}, "no id 'a'. Its ids look like 'b', 'c'"),
    ],
)
def test_a_malformed_store_is_refused_with_its_cause(write, changes, message):
    def use(store):
        return store.read("a"), store.classifier()

    with pytest.raises(InputError, match=rf"features\.h5: .*{message}"):
        use(FeatureStore(write(changes)))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"format": None}, "not a feature store"),
        ({"version": None}, "`version` is missing"),
        ({"version": 3}, "version 3.*Upgrade"),
    ],
)
def test_another_format_or_version_is_refused(write, attributes, message):
    with pytest.raises(InputError, match=message):
        FeatureStore(write(**attributes))


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_truncated_file_is_refused_on_opening(write, kept):
    path = write()
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="truncated"):
        FeatureStore(path)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_store_in_use_can_be_read_by_another_process(write, method):
    store = FeatureStore(write())
    expected = vars(store.read("a"))
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_equal(vars(pool.apply(store.read, ["a"])), expected)
    np.testing.assert_equal(vars(store.read("a")), expected)
