"""Linear layers with 8-bit arithmetic, for inference on x86 processors."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

# Without VNNI, two products of an 8-bit input are summed in 16 bits. Larger weights would saturate.
_MAX_WEIGHT_LEVEL = 63
_MIN_FEATURES = 256  # Narrower layers stay in float32.


class Int8Linear(nn.Module):
    """Approximates a linear layer by oneDNN's int8 product, without gradients.

    Each token has its own scale. With one for the whole input, a few tokens with large activations
    leave too few levels for the others, and a result would depend on the batch.
    """

    bias: Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        scales = weight.abs().amax(1).clamp(min=torch.finfo().tiny) / _MAX_WEIGHT_LEVEL
        levels = (weight / scales[:, None]).round()
        self.register_buffer('levels', levels.to(torch.int8))
        self.register_buffer('scales', scales)
        self.register_buffer('bias', 0 * scales if layer.bias is None else layer.bias.detach())
        self._weight_sums = (levels.sum(1) * scales).numpy()
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self._packed_levels: Tensor | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, '_packed_levels': None}  # oneDNN's tensors cannot be pickled.

    def forward(self, inputs: Tensor) -> Tensor:
        from ...ops.quantization import dequantize_products, quantize_rows  # Imports Numba.

        rows = inputs.detach().float().reshape(-1, inputs.shape[-1]).contiguous()
        levels, scales, offsets = quantize_rows(rows.numpy())
        if self._packed_levels is None:
            self._packed_levels = torch.ops.onednn.qlinear_prepack(self.levels, None)
        unit = 1.0, 0  # A scale and a zero point.
        weight = self._packed_levels, self.scales, self._zero_points
        no_activation: tuple[Any, ...] = 'none', [], ''
        products = torch.ops.onednn.qlinear_pointwise(
            torch.from_numpy(levels), *unit, *weight, None, *unit, torch.float32, *no_activation
        )
        dequantize_products(products.numpy(), scales, offsets, self._weight_sums, self.bias.numpy())
        return products.view(*inputs.shape[:-1], -1)


class PolynomialGELU(nn.Module):
    """An approximate, in-place GELU for the output of ``Int8Linear``."""

    def forward(self, inputs: Tensor) -> Tensor:
        from ...ops.quantization import apply_gelu

        apply_gelu(inputs.view(-1).numpy())
        return inputs


def quantize_linear_layers(*parents: nn.Module) -> None:
    """Replace the wide linear layers among the children of ``parents`` by ``Int8Linear``."""
    for parent in parents:
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear) and min(layer.weight.shape) >= _MIN_FEATURES:
                setattr(parent, name, Int8Linear(layer))


def quantize_blocks(blocks: Iterable[Any]) -> None:
    """Replace the wide linear layers of timm's ViT ``blocks`` by ``Int8Linear``, in place."""
    for block in blocks:
        # LayerScale follows a linear layer, and so folds into its weights.
        for name, layer in (('ls1', block.attn.proj), ('ls2', block.mlp.fc2)):
            if (gamma := getattr(getattr(block, name), 'gamma', None)) is not None:
                layer.weight *= gamma[:, None]
                if layer.bias is not None:
                    layer.bias *= gamma
                setattr(block, name, nn.Identity())
        quantize_linear_layers(block.attn, block.mlp)
        if isinstance(block.mlp.act, nn.GELU) and isinstance(block.mlp.fc1, Int8Linear):
            block.mlp.act = PolynomialGELU()
