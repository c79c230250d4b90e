"""The search for a class's concept: the feature that recurs in its images and not in the others."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .affinity import compute_saliency
from .bboxes import EPS

_NUM_CANDIDATES, _NUM_REFINEMENTS, _NUM_MATCHES = 128, 2, 4
_STD_WEIGHT, _SALIENCY_WEIGHT, _BORDER_WEIGHT = 0.5, 0.08, 0.3
_TEMPERATURE = 0.05


def find_concept(
    positives: Sequence[Tensor], negatives: Sequence[Tensor], masks: Sequence[Tensor | None]
) -> Tensor:
    """Return the unit vector of a class's concept.

    A classifier may explain a tag by a different part of the context in each image. Only the object
    is in all of them. So each candidate, at first a salient cell, is moved to the mean of its best
    matches in every positive. It scores its matches' mean cosine in the positives minus that in the
    negatives, plus a bonus for matches that are consistent, salient and away from the border. The
    concept is the candidates' mean under a softmax of these scores. The result is deterministic.

    Args:
        positives: C×h×w features of each image that contains the class. At least one.
        negatives: The same for images that do not. May be empty.
        masks: For each positive, None, or the h×w cells that are known to hold the class. If there
            is a mask, the candidates start inside the masks, and match nothing outside them.
    """
    center = torch.stack([feats.float().mean((1, 2)) for feats in (*positives, *negatives)]).mean(0)

    def normalize_cells(feats: Tensor) -> Tensor:
        return F.normalize(feats.flatten(1).T - center, dim=1)

    images, bonuses, sampling_weights = [], [], []
    has_masks = any(mask is not None for mask in masks)
    for feats, mask in zip(positives, masks, strict=True):
        saliency = compute_saliency(feats)
        bonus = _SALIENCY_WEIGHT * saliency
        bonus[1:-1, 1:-1] += _BORDER_WEIGHT
        inds = slice(None) if mask is None else mask.flatten()
        images.append(normalize_cells(feats)[inds])
        bonuses.append(bonus.flatten()[inds])
        sampling_weights.append(saliency.flatten()[inds].exp() * (has_masks == (mask is not None)))
    generator = torch.Generator().manual_seed(0)
    start_inds = (
        torch.cat(sampling_weights)
        .cpu()
        .multinomial(_NUM_CANDIDATES, replacement=True, generator=generator)
    )
    candidates = torch.cat(images)[start_inds]
    for _ in range(_NUM_REFINEMENTS):
        sums = [cells[_match_cells(candidates, cells)[1]].sum(1) for cells in images]
        candidates = F.normalize(torch.stack(sums).sum(0), dim=1)

    cosines, match_inds = zip(*(_match_cells(candidates, cells) for cells in images), strict=True)
    std, scores = torch.std_mean(torch.stack(cosines), dim=0, correction=0)
    match_bonuses = [bonus[inds].mean(1) for bonus, inds in zip(bonuses, match_inds, strict=True)]
    scores += torch.stack(match_bonuses).mean(0) - _STD_WEIGHT * std
    for feats in negatives:
        scores -= _match_cells(candidates, normalize_cells(feats))[0] / len(negatives)
    return F.normalize((scores / _TEMPERATURE).softmax(0) @ candidates, dim=0)


def _match_cells(candidates: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Return for each of N candidates the mean cosine of its best cells, and their indices."""
    cosines, inds = (candidates @ cells.T).topk(min(_NUM_MATCHES, len(cells)), dim=1)
    return cosines.mean(1), inds


def compute_concept_maps(concepts: Tensor, feats: Tensor) -> Tensor:
    """Return the K×h×w similarities of K×C concepts to C×h×w features, standardized per map.

    A concept of zeros gives zeros.
    """
    similarities = (concepts @ feats.detach().flatten(1).float()).float()
    std, mean = torch.std_mean(similarities, dim=1, correction=0, keepdim=True)
    return ((similarities - mean) / (std + EPS)).view(-1, *feats.shape[1:])
