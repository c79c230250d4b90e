"""Point prompts for a segmenter."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

LATTICE_SIZE = 32


@functools.cache
def _get_lattice_ranks() -> Tensor:
    """Return a Bayer matrix, flattened and from 1: the points up to any rank are evenly spread."""
    ranks = torch.zeros(1, 1)
    while len(ranks) < LATTICE_SIZE:
        rows = [[4 * ranks, 4 * ranks + 2], [4 * ranks + 3, 4 * ranks + 1]]
        ranks = torch.cat([torch.cat(row, dim=1) for row in rows])
    return ranks.roll((1, 1), (0, 1)).flatten() + 1


def sample_point_prompts(weights: Tensor, num_points: int, min_weight: float) -> Tensor:
    """Select up to ``num_points`` lattice points, with a density proportional to ``weights``².

    The lattice has a fixed order, so similar weights give mostly the same points, whose masks are
    then already cached.

    Args:
        weights: H×W in [0, 1], spanning the image.
        num_points: The maximum number of points.
        min_weight: Points with this weight or less are never selected.

    Returns:
        P×4 ``x, y, x, y`` as fractions of the image's sides.
    """
    weights = F.adaptive_avg_pool2d(weights[None], LATTICE_SIZE).flatten()
    eligible = (weights > min_weight).nonzero()[:, 0]
    priorities = _get_lattice_ranks()[eligible] / weights[eligible].square()
    inds = eligible[priorities.argsort(stable=True)[:num_points]]
    points = torch.stack([inds % LATTICE_SIZE, inds // LATTICE_SIZE], dim=1)
    return ((points + 0.5) / LATTICE_SIZE).repeat(1, 2)


def snap_to_lattice(bboxes: Tensor) -> Tensor:
    """Round N×4 boxes in fractions of the image's sides to the lattice's lines."""
    return (bboxes * LATTICE_SIZE).round() / LATTICE_SIZE
