"""Operations on the cosine similarities between a feature map's cells."""

import torch.nn.functional as F
from torch import Tensor

from .bboxes import EPS
from .heatmaps import get_border_cells
from .pooling import topk_by_ratio

_BORDER_MATCH_RATIO = 0.2


def compute_saliency(features: Tensor) -> Tensor:
    """Return how unlike the border each cell of C×H×W features is, standardized over the H×W cells.

    A cell's similarity to the border is its mean cosine with the most similar 20% of border cells.
    """
    vectors = F.normalize(features.detach().float(), dim=0)
    cosines = (vectors.flatten(1).T @ get_border_cells(vectors)).float()
    similarities = topk_by_ratio(cosines, _BORDER_MATCH_RATIO, True, dim=1).mean(1)
    saliency = (similarities.mean() - similarities) / (similarities.std(correction=0) + EPS)
    return saliency.view(features.shape[1:])


def smooth_by_similarity(
    maps: Tensor, features: Tensor, temperature: float, num_steps: int
) -> Tensor:
    """Replace each cell's value by a mean over all cells, weighted by feature similarity.

    Args:
        maps: K×H×W.
        features: C×H×W.
        temperature: Of the softmax over cosine similarities that gives the weights.
        num_steps: How many times the mean is applied.
    """
    vectors = F.normalize(features.flatten(1).T.float(), dim=1)
    weights = ((vectors / temperature) @ vectors.T).softmax(1)
    values = maps.flatten(1).T
    for _ in range(num_steps):
        values = weights @ values
    return values.T.float().reshape(maps.shape)
