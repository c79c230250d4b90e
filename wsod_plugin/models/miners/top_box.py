"""OICR's miner (Tang et al. 2017)."""

import torch
from mmdet.registry import MODELS
from torch import Tensor

from .seeds import Seeds


@MODELS.register_module()
class TopBoxMiner:
    """Selects for each tag, in order, the highest-scoring proposal that no earlier tag selected."""

    def __call__(self, proposals: Tensor, scores: Tensor) -> Seeds:
        is_selected = torch.zeros(len(scores), dtype=torch.bool, device=scores.device)
        selected_inds = []
        for tag_scores in scores.T:
            # A penalty and not a mask, so that a tag gets its best if no proposal remains.
            selected_inds.append(torch.where(is_selected, tag_scores - 2, tag_scores).argmax())
            is_selected = is_selected.index_fill(0, selected_inds[-1], True)
        inds = torch.stack(selected_inds)
        tag_inds = torch.arange(len(inds), device=inds.device)
        return Seeds(proposals[inds], tag_inds, scores[inds, tag_inds])
