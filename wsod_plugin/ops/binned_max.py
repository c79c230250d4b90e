"""RoI pooling's CPU kernel. torchvision's takes a channel at a time; this takes all."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor


class BinnedMax(torch.autograd.Function):
    """H×W×C cells, and N×size×2 starts and stops of rows and of columns, to N×size×size×C."""

    @staticmethod
    def forward(context: Any, cells: Tensor, rows: np.ndarray, columns: np.ndarray) -> Tensor:
        pooled = cells.new_zeros(*rows.shape[:2], columns.shape[1], cells.shape[2])
        context.sources, context.shape = np.full(pooled.shape, -1, np.int32), cells.shape
        _pool(cells.detach().numpy(), rows, columns, pooled.numpy(), context.sources)
        return pooled

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        total = torch.zeros(context.shape)
        flat = gradient.contiguous().flatten(0, 2).numpy()
        _scatter(flat, context.sources.reshape(flat.shape), total.flatten(0, 1).numpy())
        return total, None, None


@njit(cache=True, nogil=True)
def _pool(
    cells: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    pooled: np.ndarray,
    sources: np.ndarray,
) -> None:
    for box, row, column in np.ndindex(pooled.shape[:3]):
        (top, bottom), (left, right) = rows[box, row], columns[box, column]
        best, source = pooled[box, row, column], sources[box, row, column]
        if top < bottom and left < right:
            best[:], source[:] = -np.inf, top * cells.shape[1] + left
        for y in range(top, bottom):
            for x in range(left, right):
                index = np.int32(y * cells.shape[1] + x)
                for channel in range(len(best)):
                    if cells[y, x, channel] > best[channel]:
                        best[channel], source[channel] = cells[y, x, channel], index


@njit(cache=True, nogil=True)
def _scatter(gradient: np.ndarray, sources: np.ndarray, total: np.ndarray) -> None:
    for row in range(len(gradient)):
        if sources[row, 0] >= 0:
            for channel in range(gradient.shape[1]):
                total[sources[row, channel], channel] += gradient[row, channel]
