"""The image encoder of transformers' ``Sam2Model``, without the work that no output depends on.

The result equals the model's own up to rounding. At 512 pixels, over 40% of the windows' tokens in
the last two stages are padding, which the linear layers skip here. The neck's positional encodings
are not computed, since only SAM 2's video modules read them.
"""

import functools
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from ..backbones.int8_linear import PolynomialGELU, quantize_linear_layers


def quantize_encoder(network: Any) -> None:
    """Convert the wide linear layers of a ``Sam2Model``'s image encoder to int8, in place."""
    for block in network.vision_encoder.backbone.blocks:
        quantize_linear_layers(block.attn, block.mlp)
        if block.attn.config.hidden_act == 'gelu':
            block.mlp.activation = PolynomialGELU()


def encode_images(network: Any, pixels: Tensor) -> list[Tensor]:
    """Return what ``network.get_image_embeddings`` does for B×3×H×W normalized ``pixels``."""
    backbone, neck = network.vision_encoder.backbone, network.vision_encoder.neck
    tokens = backbone.patch_embed(pixels)
    tokens = tokens + _get_position_embedding(backbone, *tokens.shape[1:3])
    levels: list[Tensor] = []
    for index, block in enumerate(backbone.blocks):
        tokens = _run_block(block, tokens)
        if index in backbone.stage_ends:
            levels.append(neck.convs[-1 - len(levels)](tokens.permute(0, 3, 1, 2)))
    for index in reversed(range(len(levels) - 1)):
        if index in neck.fpn_top_down_levels:
            levels[index] = levels[index] + F.interpolate(levels[index + 1], scale_factor=2.0)
    return [
        network.mask_decoder.conv_s0(levels[0]),
        network.mask_decoder.conv_s1(levels[1]),
        levels[2] + network.no_memory_embedding.view(-1, 1, 1),
    ]


@functools.cache
def _get_position_embedding(backbone: Any, height: int, width: int) -> Tensor:
    return backbone._get_pos_embed((height, width)).contiguous()


def _run_block(block: Any, tokens: Tensor) -> Tensor:
    """Apply a Hiera block to B×H×W×C tokens."""
    attention, normalized = block.attn, block.layer_norm1(tokens)
    if block.dim != block.dim_out:
        tokens = _max_pool(block.proj(normalized), block.query_stride)
    projections = attention.qkv(normalized)
    batch_size, height, width, _ = projections.shape
    window_height, window_width = [block.window_size] * 2 if block.window_size else (height, width)
    rows, columns = -(-height // window_height), -(-width // window_width)
    if (size := (rows * window_height, columns * window_width)) != (height, width):
        # A padding token is zero, so its projection is the bias.
        padded = attention.qkv.bias.to(projections.dtype).repeat(batch_size, *size, 1)
        padded[:, :height, :width] = projections
        projections = padded
    queries, keys, values = projections.chunk(3, dim=3)
    queries = _max_pool(queries, block.query_stride)

    def partition_windows(grid: Tensor) -> Tensor:
        """Return windows × heads × tokens × channels."""
        grid = grid.unflatten(2, (columns, -1)).unflatten(1, (rows, -1)).transpose(2, 3)
        windows = grid.flatten(3, 4).flatten(0, 2)
        return windows.unflatten(2, (attention.num_attention_heads, -1)).transpose(1, 2)

    outputs = F.scaled_dot_product_attention(
        partition_windows(queries), partition_windows(keys), partition_windows(values)
    )
    outputs = outputs.transpose(1, 2).reshape(
        batch_size, rows, columns, queries.shape[1] // rows, -1, block.dim_out
    )
    outputs = outputs.transpose(2, 3).reshape(queries.shape)
    tokens = tokens + attention.proj(outputs[:, : tokens.shape[1], : tokens.shape[2]])
    return tokens + block.mlp(block.layer_norm2(tokens))


def _max_pool(tokens: Tensor, stride: tuple[int, int] | None) -> Tensor:
    """Pool B×H×W×C tokens, unless ``stride`` is None."""
    return F.max_pool2d(tokens.movedim(3, 1), stride).movedim(1, 3) if stride else tokens
