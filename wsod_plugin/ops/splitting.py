"""Splitting a region into touching instances of one class, by the features of its cells."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .bboxes import EPS

_MAX_EDGE_DISTANCE = 2.3  # Cells closer than this are connected in the graph.
_MAX_BOUNDARY_DISTANCE = 1.5
_MIN_MATCH_DISTANCE = 3.5  # Closer cells are similar merely because they are close.
_TEMPERATURE = 0.08
_NUM_EIGENVECTORS = 4
_MIN_PART_CELLS, _MIN_PART_RATIO = 20, 0.15


def split_instances(features: Tensor, mask: Tensor, margin: float) -> list[Tensor]:
    """Bisect a region recursively by normalized cut.

    A cut is accepted if the mean best-match cosine similarity between its two parts exceeds the
    mean similarity across their boundary by ``margin``. A cut between two animals has a head and
    legs on each side and a discontinuity at the boundary; a cut through one animal has neither.

    Args:
        features: C×H×W.
        mask: The region, H×W.
        margin: A lower value accepts more cuts.

    Returns:
        H×W masks that partition ``mask``.
    """
    if mask.sum() < 2 * _MIN_PART_CELLS:
        return [mask]
    vectors, positions = F.normalize(features[:, mask].T.float(), dim=1), mask.nonzero().float()
    similarities, distances = vectors @ vectors.T, torch.cdist(positions, positions)
    adjacency = (distances < _MAX_EDGE_DISTANCE).fill_diagonal_(False)
    cuts = _find_min_ncuts(((similarities - 1) / _TEMPERATURE).exp() * adjacency)
    margins = torch.stack([_compute_cut_margin(similarities, distances, cut) for cut in cuts])
    if margins.max() <= margin:
        return [mask]
    first = mask.masked_scatter(mask, cuts[margins.argmax()])
    halves = first, mask & ~first
    return [part for half in halves for part in split_instances(features, half, margin)]


def _find_min_ncuts(weights: Tensor) -> list[Tensor]:
    """Return the minimum normalized cut along each leading eigenvector of an N×N graph."""
    degrees = weights.sum(1) + EPS
    scale = degrees.rsqrt()[:, None]
    eigenvectors = torch.linalg.eigh(scale * weights * scale.T).eigenvectors
    min_size, cuts = max(_MIN_PART_CELLS, round(_MIN_PART_RATIO * len(weights))), []
    for order in (scale * eigenvectors[:, -_NUM_EIGENVECTORS - 1 : -1]).T.argsort():
        volumes = degrees[order].cumsum(0)
        cut_weights = volumes - 2 * weights[order][:, order].tril().sum(1).cumsum(0)
        costs = (cut_weights / (volumes * (volumes[-1] - volumes)))[min_size - 1 : -min_size]
        cuts.append(order.argsort() < min_size + costs.argmin())
    return cuts


def _compute_cut_margin(similarities: Tensor, distances: Tensor, cut: Tensor) -> Tensor:
    similarities, distances = similarities[cut][:, ~cut], distances[cut][:, ~cut]
    matches = similarities * (distances > _MIN_MATCH_DISTANCE)
    match_similarity = matches.amax(0).mean().minimum(matches.amax(1).mean())
    return match_similarity - similarities[distances < _MAX_BOUNDARY_DISTANCE].mean().nan_to_num(1)
