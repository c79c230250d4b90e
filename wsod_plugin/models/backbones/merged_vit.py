"""A forward pass of timm's ``VisionTransformer`` that merges similar patch tokens."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.token_merging import match_tokens, sum_groups

_MIN_NUM_TOKENS = 64
# Attention weights a token by this power of its number of patches. With 1, which is exact for equal
# patches, large groups of unequal ones dominate, and the features are further from the exact ones.
_SIZE_POWER = 0.7


def forward_merged(model: Any, images: Tensor, token_ratios: Sequence[float]) -> Tensor:
    """Return B×C×h×w features, in which the patches of one merged token are equal.

    Args:
        model: A ``VisionTransformer``.
        images: B×3×H×W.
        token_ratios: The blocks are divided evenly among these fractions of the patches, which
            are the tokens that they process. A step removes at most half of the tokens.
    """
    height, width = model.patch_embed.dynamic_feat_size(images.shape[2:])
    embeddings = model.patch_embed(images)
    tokens = model.norm_pre(model._pos_embed(embeddings))
    batch_size, num_patches, num_prefix = len(images), height * width, model.num_prefix_tokens
    inds = torch.arange(num_patches, device=images.device).expand(batch_size, -1)
    # Each token's summed row and column indices, and its number of patches.
    moments = torch.stack([inds // width, inds % width, torch.ones_like(inds)], dim=2).float()
    attention_bias = None
    for depth, block in enumerate(model.blocks):
        ratio = token_ratios[depth * len(token_ratios) // len(model.blocks)]
        num_tokens = moments.shape[1]
        num_groups = max(round(ratio * num_patches), num_tokens // 2, _MIN_NUM_TOKENS)
        if num_groups < num_tokens:
            patches, sizes = tokens[:, num_prefix:], moments[..., 2:]
            with torch.autocast(images.device.type, enabled=False):
                descriptors = block.norm1(patches.float())
                group_inds = match_tokens(descriptors, moments[..., :2] / sizes, num_groups)
            moments = sum_groups(moments, group_inds, num_groups)
            patches = sum_groups(patches * sizes, group_inds, num_groups) / moments[..., 2:]
            tokens = torch.cat([tokens[:, :num_prefix], patches], dim=1)
            inds = group_inds.gather(1, inds)
            # torch 2.1's autocast does not convert the bias on a CPU.
            log_sizes = moments[:, None, None, :, 2].log().to(embeddings.dtype)
            attention_bias = F.pad(_SIZE_POWER * log_sizes, (num_prefix, 0))
        tokens = block(tokens, attn_mask=attention_bias)
    patches = model.norm(tokens)[:, num_prefix:].take_along_dim(inds[..., None], dim=1)
    return patches.unflatten(1, (height, width)).movedim(3, 1)
