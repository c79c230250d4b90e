"""Token merging by bipartite matching (Bolya et al. 2023), with a preference for neighbors."""

import torch
import torch.nn.functional as F
from torch import Tensor

_DISTANCE_COST = 0.003  # In cosine similarity, per squared cell.


def match_tokens(descriptors: Tensor, positions: Tensor, num_groups: int) -> Tensor:
    """Assign the N tokens of each of B images to groups.

    Each token at an even index is matched to the most similar token at an odd index, and the
    N - ``num_groups`` best matches are joined.

    Args:
        descriptors: B×N×C, compared by their cosine similarity.
        positions: B×N×2, in cells.
        num_groups: From N // 2 to N.

    Returns:
        B×N group indices.
    """
    batch_size, num_tokens = descriptors.shape[:2]
    vectors = F.normalize(descriptors, dim=2)
    similarities = vectors[:, ::2] @ vectors[:, 1::2].transpose(1, 2)
    distances = torch.cdist(positions[:, ::2], positions[:, 1::2])
    scores, matches = (similarities - _DISTANCE_COST * distances.square()).max(2)
    sources = scores.topk(num_tokens - num_groups).indices
    own_inds = torch.arange(num_tokens, device=descriptors.device).expand(batch_size, -1)
    target_inds = own_inds.scatter(1, 2 * sources, 2 * matches.gather(1, sources) + 1)
    return ((target_inds == own_inds).cumsum(1) - 1).gather(1, target_inds)


def sum_groups(values: Tensor, group_inds: Tensor, num_groups: int) -> Tensor:
    """Sum B×N×C values within the groups that B×N indices give."""
    sums = values.new_zeros(len(values), num_groups, values.shape[2])
    return sums.scatter_add_(1, group_inds[..., None].expand_as(values), values)
