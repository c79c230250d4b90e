from collections import Counter

from wsod_plugin.datasets import BoundedEpochSampler


def test_a_small_set_is_repeated_evenly():
    assert Counter(BoundedEpochSampler(range(5), 20, 100, seed=0)) == dict.fromkeys(range(5), 4)


def test_a_large_set_is_covered_over_several_epochs():
    sampler, indices = BoundedEpochSampler(range(90), 10, 30, seed=0), []
    for epoch in range(3):
        sampler.set_epoch(epoch)
        indices += sampler
    assert sorted(indices) == list(range(90))
