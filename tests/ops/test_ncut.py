import numpy as np
import pytest
from helpers import box_lists, generate_bboxes
from hypothesis import given
from hypothesis import strategies as st

from wsod_plugin.ops.ncut import compute_average_density, filter_by_density, normalized_cuts


@given(box_lists(side=12))
def test_equation_1_from_superregions(boxes):
    boxes = boxes.numpy().astype(int)
    superregions = {}
    for x, y in np.ndindex(12, 12):
        owners = frozenset(n for n, b in enumerate(boxes) if b[0] <= x < b[2] and b[1] <= y < b[3])
        superregions[owners] = superregions.get(owners, 0) + 1
    expected = [
        sum(size * len(owners) for owners, size in superregions.items() if n in owners)
        / ((box[2] - box[0]) * (box[3] - box[1]))
        for n, box in enumerate(boxes)
    ]
    assert compute_average_density(boxes) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize('spacing', [85, 200], ids=['touching', 'disconnected'])
@pytest.mark.parametrize('each', [6, 80])
def test_planted_clusters_are_recovered(spacing, each):
    planted = np.repeat(np.arange(5), each)
    boxes = np.outer(planted * spacing, [1, 0, 1, 0]) + np.array([0, 0, 100, 100])
    boxes = boxes + np.random.uniform(-8, 8, boxes.shape)
    groups = normalized_cuts(boxes, (5,))[0]
    assert len(set(zip(planted, groups))) == len(set(groups)) == 5


@given(box_lists(side=6, min_size=0, max_size=14), st.integers(1, 12), st.sampled_from([1, 12]))
def test_every_group_is_filled_despite_duplicates_and_gaps(boxes, m, copies):
    boxes = np.tile(boxes.numpy(), (copies, 1))
    assert set(normalized_cuts(boxes, (m,))[0]) == set(range(min(m, len(boxes))))


def test_a_cut_does_not_depend_on_the_others_asked_for():
    boxes = generate_bboxes(300, 100, 100).numpy()
    assert np.array_equal(normalized_cuts(boxes, (1, 5, 10))[1], normalized_cuts(boxes, (5,))[0])


def test_the_sparsest_box_is_dropped():
    boxes = np.array([[0, 0, 10, 10], [0, 0, 40, 40], [1, 1, 10, 10], [0, 1, 9, 10]])
    assert filter_by_density(boxes, np.zeros(4, int), 0.25).tolist() == [0, -1, 0, 0]
