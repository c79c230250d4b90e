"""A convolution layer that uses Winograd's algorithm where that is faster."""

import torch
from torch import Tensor, nn

_MIN_CHANNELS = 64
# Below this many output cells, transforming the kernels costs more than it saves.
_MIN_CELLS_PER_CALL = 600
_MAX_THREADS = 4  # The tile transforms run on one thread.


class WinogradConv2d(nn.Conv2d):
    """``nn.Conv2d``, with a faster path for plain 3×3 kernels in float32 on a CPU.

    Until ``precompute_kernels`` is called, only large inputs on few threads take it.
    The two paths differ by about 1e-5 of the output's standard deviation.
    """

    _frozen_kernels: Tensor | None = None

    def precompute_kernels(self) -> None:
        """Transform the kernels once, for inputs of any size. The weight must not change again."""
        if self._supports(self.weight):
            from ...ops.winograd import transform_kernels  # Numba is slow to import.

            self._frozen_kernels = transform_kernels(self.weight.detach())

    def _supports(self, inputs: Tensor) -> bool:
        geometry = self.kernel_size, self.stride, self.padding, self.dilation, self.groups
        return (
            not torch.jit.is_tracing()
            and inputs.is_cpu
            and inputs.dtype == torch.float32
            and geometry == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
            and self.in_channels >= _MIN_CHANNELS
        )

    def forward(self, inputs: Tensor) -> Tensor:
        kernels = self._frozen_kernels
        is_faster = kernels is not None or (
            inputs.numel() >= _MIN_CELLS_PER_CALL * self.in_channels
            and torch.get_num_threads() <= _MAX_THREADS
        )
        if not (self._supports(inputs) and is_faster) or _is_cpu_autocast_enabled():
            return super().forward(inputs)
        from ...ops.winograd import convolve_by_winograd, transform_kernels

        assert self.bias is not None
        kernels = transform_kernels(self.weight) if kernels is None else kernels
        return convolve_by_winograd(inputs, kernels, self.bias)


def _is_cpu_autocast_enabled() -> bool:
    # The query that torch 2.1 has is deprecated since 2.4.
    empty = torch.empty(0, 0)
    return (empty @ empty).dtype != empty.dtype
