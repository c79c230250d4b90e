"""Inference with the frozen part of a backbone."""

import copy
import hashlib

import torch
from torch import Tensor, nn

from ...utils.hardware import fast_attention
from ..request_batcher import RequestBatcher
from .int8_linear import quantize_blocks
from .winograd_conv import WinogradConv2d


def get_last_feature_map(outputs: Tensor | tuple[Tensor, ...]) -> Tensor:
    """Return the deepest of a backbone's outputs."""
    return outputs if isinstance(outputs, Tensor) else outputs[-1]


class FrozenBackbone:
    """A copy of a backbone or its frozen prefix, optimized for inference. It is thread-safe.

    Its output is rounded to bfloat16, the cache's type, so that an image gives the same boxes
    whether or not it was cached.

    Args:
        network: The layers to copy.
        bfloat16: Whether they compute in bfloat16.
        int8: Whether the linear layers compute in int8, if ``network.is_dinov2`` is true.
    """

    def __init__(self, network: nn.Module, bfloat16: bool, int8: bool = False) -> None:
        self.bfloat16 = bfloat16
        self.network = copy.deepcopy(network).requires_grad_(False)
        self.network.eval()
        if int8 and getattr(network, 'is_dinov2', False):
            quantize_blocks(self.network.get_submodule('model.blocks').children())
        for layer in self.network.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            if bfloat16 and isinstance(layer, nn.Conv2d | nn.Linear):
                layer.bfloat16()  # Autocast would convert the weights again for every image.
            if isinstance(layer, WinogradConv2d):
                layer.precompute_kernels()
        self._batcher = RequestBatcher(self._forward)

    def __call__(self, images: Tensor) -> Tensor:
        return self._batcher(images)[0]

    def _forward(self, images: Tensor) -> tuple[Tensor]:
        precision = torch.autocast(images.device.type, torch.bfloat16, enabled=self.bfloat16)
        with torch.no_grad(), precision, fast_attention(images.device):
            images = images.contiguous(memory_format=torch.channels_last)
            return (get_last_feature_map(self.network(images)).bfloat16(),)

    def compute_digest(self) -> str:
        """Return a hash of the layers, their weights and the precision."""
        digest = hashlib.sha256(f'{self.network} {self.bfloat16}'.encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.float().cpu().numpy().tobytes())
        return digest.hexdigest()
