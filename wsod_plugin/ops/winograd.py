"""3×3 convolution on the CPU by Winograd's F(4×4, 3×3), which needs a quarter of the products.

Kernels and 6×6 input windows are transformed so that a 4×4 output tile is a linear function of
their 36 elementwise products. Summed over the channels, these are 36 matrix products.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

_TILE_SIZE, _KERNEL_SIZE, _WINDOW_SIZE = 4, 3, 6
_POINTS = (0, 0.625, -0.625, 1.5, -1.5)


def _build_vandermonde(num_coefficients: int) -> np.ndarray:
    """Return the matrix that evaluates a polynomial at ``_POINTS`` and at infinity."""
    finite = np.vander(_POINTS, num_coefficients, increasing=True)
    return np.vstack([finite, np.eye(num_coefficients)[-1]])


_KERNEL_MATRIX = np.kron(*[_build_vandermonde(_KERNEL_SIZE)] * 2)
_WINDOW_MATRIX = np.linalg.inv(_build_vandermonde(_WINDOW_SIZE)).T.astype(np.float32, order='C')
_TILE_MATRIX = _build_vandermonde(_TILE_SIZE).astype(np.float32)


@numba.njit(fastmath={'contract'})
def _mix_rows(
    maps: np.ndarray, row: np.ndarray, top: int, weights: np.ndarray, is_adjoint: bool
) -> None:
    """Add the rows of H×N ``maps`` from ``top``, weighted, to ``row``; or apply the adjoint."""
    for y in range(max(0, top), min(top + len(weights), len(maps))):
        weight = weights[y - top]
        if weight and is_adjoint:
            for index in range(len(row)):
                maps[y, index] += weight * row[index]
        elif weight:
            for index in range(len(row)):
                row[index] += weight * maps[y, index]


@numba.njit(fastmath={'contract'})
def _mix_columns(
    row: np.ndarray, spectra: np.ndarray, weights: np.ndarray, is_adjoint: bool
) -> None:
    """Set T×C ``spectra`` to each window's weighted sum in W×C ``row``; or add the adjoint."""
    if not is_adjoint:
        spectra[:] = 0
    margin = (len(weights) - _TILE_SIZE) // 2
    for tile in range(len(spectra)):
        left = tile * _TILE_SIZE - margin
        for x in range(max(0, left), min(left + len(weights), len(row))):
            weight = weights[x - left]
            if weight and is_adjoint:
                for channel in range(row.shape[1]):
                    row[x, channel] += weight * spectra[tile, channel]
            elif weight:
                for channel in range(row.shape[1]):
                    spectra[tile, channel] += weight * row[x, channel]


@numba.njit(cache=True, nogil=True, fastmath={'contract'})
def _transform_tiles(
    maps: np.ndarray, spectra: np.ndarray, matrix: np.ndarray, is_adjoint: bool
) -> None:
    """Set ``spectra`` to ``matrix @ window @ matrix.T``, or add the adjoint of that to ``maps``.

    Args:
        maps: B×H×W×C. Outside it, a window is zero.
        spectra: 6×6×T×C, for the T tiles in row-major order.
        matrix: 6×S, for windows of S×S cells centered on their tiles.
        is_adjoint: Selects the direction.
    """
    batch_size, height, width, num_channels = maps.shape
    margin, num_columns = (matrix.shape[1] - _TILE_SIZE) // 2, -(-width // _TILE_SIZE)
    row, start = np.empty((width, num_channels), np.float32), 0
    for image in range(batch_size):
        rows = maps[image].reshape(height, -1)
        for top in range(-margin, height - margin, _TILE_SIZE):
            for u in range(_WINDOW_SIZE):
                row[:] = 0
                if not is_adjoint:
                    _mix_rows(rows, row.reshape(-1), top, matrix[u], False)
                for v in range(_WINDOW_SIZE):
                    _mix_columns(
                        row, spectra[u, v, start : start + num_columns], matrix[v], is_adjoint
                    )
                if is_adjoint:
                    _mix_rows(rows, row.reshape(-1), top, matrix[u], True)
            start += num_columns


def _count_tiles(batch_size: int, height: int, width: int) -> int:
    """Return the number of 4×4 tiles that cover the maps."""
    return batch_size * math.ceil(height / _TILE_SIZE) * math.ceil(width / _TILE_SIZE)


class _TileTransform(torch.autograd.Function):
    """``_transform_tiles`` for maps of ``shape`` B, H, W. Its gradient is its adjoint."""

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, matrix: np.ndarray, shape: tuple[int, ...], is_adjoint: bool
    ) -> Tensor:
        context.adjoint_arguments = matrix, shape, not is_adjoint
        inputs, num_channels = inputs.detach().contiguous(), inputs.shape[-1]
        if is_adjoint:
            maps, spectra = inputs.new_zeros(*shape, num_channels), inputs
        else:
            size = _WINDOW_SIZE, _WINDOW_SIZE, _count_tiles(*shape), num_channels
            maps, spectra = inputs, inputs.new_empty(size)
        _transform_tiles(maps.numpy(), spectra.numpy(), matrix, is_adjoint)
        return maps if is_adjoint else spectra

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return _TileTransform.apply(gradients[0], *context.adjoint_arguments), None, None, None


def transform_kernels(weight: Tensor) -> Tensor:
    """Map a K×C×3×3 weight to the 6×6×C×K ``kernels`` of ``convolve_by_winograd``."""
    taps = weight.permute(2, 3, 0, 1).reshape(_KERNEL_SIZE**2, -1)
    kernels = weight.new_tensor(_KERNEL_MATRIX) @ taps
    return kernels.view(_WINDOW_SIZE, _WINDOW_SIZE, *weight.shape[:2]).mT


def convolve_by_winograd(inputs: Tensor, kernels: Tensor, bias: Tensor) -> Tensor:
    """Return ``conv2d(inputs, weight, bias, padding=1)``, channels last, for B×C×H×W float32."""
    maps = inputs.movedim(1, 3)
    products = _TileTransform.apply(maps, _WINDOW_MATRIX, maps.shape[:3], False) @ kernels
    return (
        _TileTransform.apply(products, _TILE_MATRIX, maps.shape[:3], True).add_(bias).movedim(3, 1)
    )
