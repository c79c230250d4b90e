import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore
from torch.testing import assert_close

from wsod_plugin.ops.concepts import compute_concept_maps, find_concept

BACKGROUND, OBJECT, CONTEXT_A, CONTEXT_B, DISTRACTOR = range(5)
FIRST_BLOCK, SECOND_BLOCK = (slice(2, 5), slice(2, 5)), (slice(6, 10), slice(6, 10))


def generate_features(first, second):
    """Return noisy one-hot features of two blocks on a background."""
    channels = torch.full((12, 12), BACKGROUND)
    channels[FIRST_BLOCK], channels[SECOND_BLOCK] = first, second
    return torch.eye(8)[channels].permute(2, 0, 1) + 0.03 * torch.randn(8, 12, 12)


@pytest.mark.parametrize('num_negatives', [0, 4])
def test_the_concept_is_in_every_positive_and_the_context_is_not(num_negatives, device):
    positives = [generate_features(OBJECT, c).to(device) for c in (CONTEXT_A, CONTEXT_B) * 3]
    negatives = [generate_features(5, 6).to(device) for _ in range(num_negatives)]
    concept = find_concept(positives, negatives, [None] * 6)
    assert concept.argmax() == OBJECT and concept[OBJECT] > 0.7
    assert concept.equal(find_concept(positives, negatives, [None] * 6))


@pytest.mark.parametrize(('shared', 'expected'), [(DISTRACTOR, OBJECT), (OBJECT, DISTRACTOR)])
def test_a_feature_of_the_negatives_is_not_the_concept(shared, expected):
    positives = [generate_features(OBJECT, DISTRACTOR) for _ in range(4)]
    negatives = [generate_features(5, shared) for _ in range(4)]
    assert find_concept(positives, negatives, [None] * 4).argmax() == expected


@pytest.mark.parametrize(('block', 'expected'), [(FIRST_BLOCK, OBJECT), (SECOND_BLOCK, DISTRACTOR)])
def test_one_mask_decides_between_features_that_always_cooccur(block, expected):
    positives = [generate_features(OBJECT, DISTRACTOR) for _ in range(4)]
    mask = torch.zeros(12, 12, dtype=torch.bool)
    mask[block] = True
    assert find_concept(positives, [], [None, mask, None, None]).argmax() == expected


@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from([0, 1]))
def test_tiny_and_constant_feature_maps_give_finite_values(height, width, scale):
    feats = scale * torch.randn(3, height, width)
    concept = find_concept([feats], [], [None])
    assert concept.isfinite().all() and compute_concept_maps(concept[None], feats).isfinite().all()


def test_concept_maps_are_z_scores_and_zero_without_a_concept():
    concepts, feats = torch.randn(2, 5) * torch.tensor([[1], [0]]), torch.randn(5, 3, 4)
    maps = compute_concept_maps(concepts, feats)
    expected = zscore(torch.einsum('c,chw->hw', concepts[0], feats).numpy(), axis=None)
    assert_close(maps[0], torch.tensor(expected), atol=1e-4, rtol=0)
    assert not maps[1].any()
