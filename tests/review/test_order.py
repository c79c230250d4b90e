from collections import Counter
from dataclasses import replace
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from review_support import make_result

from wsod_plugin.review import compute_review_order
from wsod_plugin.structures.results import Results


def compute_order(images):
    return compute_review_order(Results(images, [''] * len(images), Path(), list('abcd')))


def test_classes_alternate_by_ascending_certainty():
    rows = [([0], 0.2), ([0], 0.1), ([], 1), ([0], 0.3), ([1], 0.9), ([1], 0.8), ([], 0.5)]
    assert compute_order([make_result(*row) for row in rows]) == [1, 6, 5, 0, 4, 3, 2]


def test_lowest_score_orders_images_of_equal_certainty():
    images = [replace(make_result([0], score), certainty=1) for score in (0.5, 0.9, 0.1)]
    assert compute_order(images) == [2, 0, 1]


def test_trusted_images_are_last_and_count_for_their_class():
    trusted = make_result([0], 0, is_trusted=True)
    assert compute_order([trusted, make_result([0], 0.1), make_result([1], 0.9)]) == [2, 1, 0]


@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 3), min_size=1, max_size=3), st.floats(0, 1)),
        max_size=30,
        unique_by=lambda row: row[1],
    )
)
def test_order_matches_quadratic_reference(rows):
    expected, counts = [], Counter()
    while len(expected) < len(rows):
        *_, index = min(
            (counts[label], certainty, index)
            for index, (labels, certainty) in enumerate(rows)
            for label in labels
            if index not in expected
        )
        expected.append(index)
        counts.update(set(rows[index][0]))
    assert compute_order([make_result(*row) for row in rows]) == expected
