"""The mask decoder of transformers' ``Sam2Model``, evaluated in a cheaper order.

The result equals the model's own up to rounding. A prompt has about 8 tokens and an image over
1,000, so each cross-attention's projections of the image are applied to the prompt's side instead.
The transposed convolutions do not overlap, so they are matrix products.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def decode_masks(
    network: Any, embeddings: list[Tensor], coordinates: Tensor
) -> tuple[Tensor, Tensor]:
    """Return P×3×4h×4w mask logits and their P×3 predicted IoUs.

    Args:
        network: A ``Sam2Model``.
        embeddings: One image's output of ``get_image_embeddings``. The last is 1×C×h×w.
        coordinates: P×2 points or P×4 boxes, in the pixels of the network's input.
    """
    decoder, (height, width) = network.mask_decoder, embeddings[2].shape[2:]
    if coordinates.shape[1] == 2:
        points = coordinates[None, :, None]
        prompt = {'input_points': points, 'input_labels': torch.ones_like(points[..., 0]).int()}
    else:
        prompt = {'input_boxes': coordinates[None]}
    prompt_tokens, dense_embedding = network.get_prompt_embeddings(**prompt)
    output_tokens = torch.cat(
        [decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight]
    )
    tokens, cells = _run_transformer(
        decoder.transformer,
        torch.cat([output_tokens.expand(len(coordinates), -1, -1), prompt_tokens[0]], dim=1),
        _flatten_subcells(embeddings[2] + dense_embedding, height, width),
        _flatten_subcells(network.get_image_wide_positional_embeddings(), height, width),
    )
    cells = _upscale(decoder.upscale_conv1, cells, _flatten_subcells(embeddings[1], height, width))
    norm = decoder.upscale_layer_norm
    cells = F.gelu(F.layer_norm(cells, norm.normalized_shape, norm.weight, norm.bias, norm.eps))
    cells = _upscale(decoder.upscale_conv2, cells, _flatten_subcells(embeddings[0], height, width))
    # The first mask token is for the single-mask output.
    mlps = enumerate(decoder.output_hypernetworks_mlps[1:], 3)
    kernels = torch.stack([mlp(tokens[:, index]) for index, mlp in mlps], dim=1)
    logits = (kernels @ F.gelu(cells).mT).unflatten(2, (height, width, 2, 2, 2, 2))
    logits = logits.permute(0, 1, 2, 4, 6, 3, 5, 7).flatten(5).flatten(2, 4)
    return logits, decoder.iou_prediction_head(tokens[:, 1])[:, 1:]


def _flatten_subcells(feats: Tensor, height: int, width: int) -> Tensor:
    """Flatten 1×C×H×W to 1×HW×C, in the order that ``_upscale`` gives from ``height``×``width``."""
    cells = feats[0].permute(1, 2, 0)[:, :, None]
    while cells.shape[:2] != (height, width):
        cells = cells.unflatten(1, (-1, 2)).unflatten(0, (-1, 2)).transpose(1, 2).flatten(2, 4)
    return cells.flatten(0, 2)[None].contiguous()


def _upscale(convolution: Any, cells: Tensor, skip_cells: Tensor) -> Tensor:
    """Apply a 2×2 transposed convolution of stride 2 to P×N×C, and add 1×4N×C' ``skip_cells``."""
    outputs = cells @ convolution.weight.permute(0, 2, 3, 1).flatten(1)
    return outputs.view(len(cells), *skip_cells.shape[1:]).add_(skip_cells + convolution.bias)


def _run_transformer(
    transformer: Any, prompt: Tensor, cells: Tensor, positions: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the updated P×T×C tokens of ``prompt``, and P×N×C from the 1×N×C ``cells``."""
    tokens = prompt
    for layer in transformer.layers:
        if layer.skip_first_layer_pe:
            tokens = layer.self_attn(*[tokens[None]] * 3)[0][0]
        else:
            queries = (tokens + prompt)[None]
            tokens = tokens + layer.self_attn(queries, queries, tokens[None])[0][0]
        tokens, keys = layer.layer_norm1(tokens), cells + positions
        update = _attend_to_image(layer.cross_attn_token_to_image, tokens + prompt, keys, cells)
        tokens = layer.layer_norm2(tokens + update)
        tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
        update = _attend_to_tokens(layer.cross_attn_image_to_token, keys, tokens + prompt, tokens)
        cells = layer.layer_norm4(update.add_(cells))
    attention = transformer.final_attn_token_to_image
    update = _attend_to_image(attention, tokens + prompt, cells + positions, cells)
    return transformer.layer_norm_final_attn(tokens + update), cells


def _multiply_by_head(attention: Any, tokens: Tensor, weight: Tensor) -> Tensor:
    """Multiply each head's part of P×T×D tokens by its rows of a D×C weight, giving P×HT×C."""
    heads = (attention.num_attention_heads, -1)
    products = torch.einsum(
        'pthd,hdc->phtc', tokens.unflatten(2, heads), weight.unflatten(0, heads)
    )
    return products.flatten(1, 2)


def _attend_to_image(attention: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Return the P×T×C output of ``attention`` for P×T×C queries, and the image's N cells."""
    heads = (attention.num_attention_heads, -1)
    queries = attention.q_proj(queries) * attention.scaling
    # The keys' bias adds a constant to a query's logits, which the softmax ignores.
    logits = _multiply_by_head(attention, queries, attention.k_proj.weight) @ keys.squeeze(0).mT
    means = (logits.softmax(2) @ values.squeeze(0)).unflatten(1, heads)
    outputs = torch.einsum('phtc,hdc->pthd', means, attention.v_proj.weight.unflatten(0, heads))
    return attention.o_proj(outputs.flatten(2) + attention.v_proj.bias)


def _attend_to_tokens(attention: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Return the P×N×C output of ``attention`` for the image's N cells, and P×T×C tokens."""
    num_heads, keys = attention.num_attention_heads, attention.k_proj(keys) * attention.scaling
    logits = _multiply_by_head(attention, keys, attention.q_proj.weight) @ queries.squeeze(0).mT
    logits += _multiply_by_head(attention, keys, attention.q_proj.bias[:, None])
    weights = logits.unflatten(1, (num_heads, -1)).softmax(2).flatten(1, 2)
    values = _multiply_by_head(attention, attention.v_proj(values), attention.o_proj.weight.T)
    # Each head's weights sum to 1, so each adds its share of the bias.
    return weights.mT @ (values + attention.o_proj.bias / num_heads)
