"""timm's vision transformer in a form that traces to a graph for any grid size."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class TraceableViT(nn.Module):
    """Returns the patch tokens of a timm ``VisionTransformer`` as 1×C×h×w.

    timm resamples the position embedding bicubically with antialiasing, which ONNX cannot express.
    That resampling is linear and separable, so it is stored as one matrix for each grid size.

    Args:
        model: The transformer.
        max_grid_size: The largest number of patches along a side.
    """

    row_matrices: Tensor
    column_matrices: Tensor

    def __init__(self, model: Any, max_grid_size: int) -> None:
        super().__init__()
        self.model = model
        rows, columns = model.patch_embed.grid_size
        self.register_buffer('row_matrices', _build_resampling_matrices(rows, max_grid_size))
        self.register_buffer('column_matrices', _build_resampling_matrices(columns, max_grid_size))

    def forward(self, images: Tensor) -> Tensor:
        model = self.model
        patches = model.patch_embed.norm(model.patch_embed.proj(images).permute(0, 2, 3, 1))
        _, height, width, num_channels = patches.shape
        num_embedded = 0 if model.no_embed_class else model.num_prefix_tokens
        positions = model.pos_embed[0, num_embedded:].reshape(*model.patch_embed.grid_size, -1)
        positions = self.column_matrices[width, :width] @ positions
        positions = self.row_matrices[height, :height] @ positions.flatten(1)
        tokens = patches.reshape(1, -1, num_channels) + positions.reshape(1, -1, num_channels)
        prefix = [token for token in (model.cls_token, model.reg_token) if token is not None]
        if prefix:
            offsets = model.pos_embed[:, :num_embedded] if num_embedded else 0
            tokens = torch.cat([torch.cat(prefix, dim=1) + offsets, tokens], dim=1)
        tokens = model.norm(model.blocks(model.norm_pre(tokens)))[:, model.num_prefix_tokens :]
        return tokens.reshape(1, height, width, num_channels).permute(0, 3, 1, 2)


def _build_resampling_matrices(size: int, max_size: int) -> Tensor:
    """Return a table whose entry n starts with the n×``size`` matrix that resamples to n points."""
    matrices, identity = torch.zeros(max_size + 1, max_size, size), torch.eye(size)[None, None]
    for n in range(1, max_size + 1):
        matrices[n, :n] = F.interpolate(identity, (n, size), mode='bicubic', antialias=True)[0, 0]
    return matrices
