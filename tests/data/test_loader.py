"""The order of samples, over any number of processes."""

from hypothesis import given
from hypothesis import strategies as st

from cvae_grounding.data.loader import Loader

SIZES, SEEDS = st.integers(1, 40), st.none() | st.integers(0, 2**31)


def own_samples(share):
    return [] if share.filler else share.indices


@given(SIZES, st.integers(1, 12), st.integers(1, 9), SEEDS, st.integers(0, 5))
def test_processes_share_out_the_batches_of_one(size, batch_size, processes, seed, epoch):
    alone = [share.indices for share in Loader(None, size, batch_size, seed).shares(epoch)]
    assert sorted(index for batch in alone for index in batch) == list(range(size))
    assert {len(batch) for batch in alone[:-1]} <= {batch_size}

    loaders = [
        Loader(None, size, batch_size, seed, rank=rank, world_size=processes)
        for rank in range(processes)
    ]
    assert {len(loader) for loader in loaders} == {len(alone)}
    for batch, *shares in zip(alone, *(loader.shares(epoch) for loader in loaders), strict=True):
        assert all(share.indices for share in shares)  # DDP needs every process to take the step
        own = list(map(own_samples, shares))
        assert sorted(index for indices in own for index in indices) == sorted(batch)
        assert max(map(len, own)) - min(map(len, own)) <= 1


@given(SIZES, st.integers(1, 12), SEEDS, st.integers(0, 5), st.integers(0, 5))
def test_a_resumed_epoch_goes_on_where_it_stopped(size, batch_size, seed, epoch, done):
    def batches(skipped):
        return list(Loader(own_samples, size, batch_size, seed, lambda: (epoch, skipped)))

    assert batches(done) == batches(0)[done:]


def test_each_epoch_and_seed_has_its_own_order():
    orders = [Loader(None, 20, 20, seed).shares(epoch) for seed in (0, 1) for epoch in (0, 1)]
    assert len({tuple(share.indices) for (share,) in orders}) == 4
