"""Creating small tensors without synchronizing the device."""

from typing import Any

import torch
from torch import Tensor


def new_tensor_async(values: Any, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """``like.new_tensor(values)`` with a non-blocking copy to the device."""
    dtype = dtype or like.dtype
    if torch.jit.is_tracing() and any(isinstance(value, Tensor) for value in values):
        # Traced shapes are tensors, which torch.tensor would record as constants.
        return torch.stack([torch.as_tensor(value).to(like.device, dtype) for value in values])
    return torch.tensor(values, dtype=dtype).to(like.device, non_blocking=True)
