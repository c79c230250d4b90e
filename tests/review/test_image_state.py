import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsod_plugin.review.image_state import (
    ACCEPTED,
    DRAFT,
    UNREVIEWED,
    Box,
    ImageState,
    merge_states,
)


def make_state(status, labels):
    return ImageState(status, tuple(Box((0, 0, 1, 1), label) for label in labels))


def generate_states(*statuses):
    labels = st.lists(st.sampled_from('abcde'), unique=True)
    return st.builds(make_state, st.sampled_from(statuses), labels)


@pytest.mark.parametrize(
    'base, edited, stored, expected',
    [
        # Retraining replaced the model's boxes while the image was open.
        ((UNREVIEWED, 'a'), (ACCEPTED, 'a'), (UNREVIEWED, 'z'), (ACCEPTED, 'a')),
        # Both tabs moved the same box.
        ((UNREVIEWED, 'a'), (DRAFT, 'b'), (DRAFT, 'c'), (DRAFT, 'cb')),
        # The other tab's unfinished box must not become ground truth.
        ((UNREVIEWED, 'a'), (ACCEPTED, 'a'), (DRAFT, 'ab'), (DRAFT, 'ab')),
        ((UNREVIEWED, 'a'), (ACCEPTED, 'ab'), (DRAFT, 'ab'), (ACCEPTED, 'ab')),
        # A stale tab neither withdraws an acceptance nor resets the other tab's boxes.
        ((UNREVIEWED, 'a'), (DRAFT, 'ab'), (ACCEPTED, 'a'), (ACCEPTED, 'ab')),
        ((DRAFT, 'ab'), (UNREVIEWED, 'a'), (DRAFT, 'abc'), (DRAFT, 'ac')),
        ((ACCEPTED, 'a'), (DRAFT, 'a'), (ACCEPTED, 'ab'), (DRAFT, 'ab')),
    ],
)
def test_merge_of_concurrent_edits(base, edited, stored, expected):
    states = (make_state(*row) for row in (base, edited, stored))
    assert merge_states(*states) == make_state(*expected)


@given(
    generate_states(UNREVIEWED, DRAFT, ACCEPTED),
    generate_states(DRAFT, ACCEPTED),
    generate_states(DRAFT, ACCEPTED),
)
def test_merge_keeps_both_changes_and_is_idempotent(base, edited, stored):
    merged = merge_states(base, edited, stored)
    for state in (edited, stored):
        assert set(state.boxes) - set(base.boxes) <= set(merged.boxes)
        assert not (set(base.boxes) - set(state.boxes)) & set(merged.boxes)
    repeated = merge_states(base, edited, merged)
    assert (repeated.status, set(repeated.boxes)) == (merged.status, set(merged.boxes))
