"""Device selection, precision, and CPU-specific tuning."""

import functools
import itertools
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..errors import InputError

PRECISIONS = ('auto', 'float32', 'bfloat16')
_MIN_BFLOAT16_CAPABILITY = (8, 0)  # Ampere.


@functools.cache
def _has_cpu_feature(feature: str) -> bool:
    import llvmlite.binding  # Slow to import.

    # torch's own check is also true where bfloat16 is emulated, and slower than float32.
    return platform.machine() in ('x86_64', 'AMD64') and bool(
        llvmlite.binding.get_host_cpu_features().get(feature)
    )


def resolve_device(name: str | None = None) -> str:
    """Validate a device name. None selects the current CUDA device, or else the CPU.

    Apple's 'mps' is not supported: it lacks float64 and several operators that the heads use.
    """
    if name is None:
        name = 'cuda' if torch.cuda.is_available() else 'cpu'
    kind, _, index = str(name).partition(':')
    if kind == 'cpu' and not index:
        return 'cpu'
    num_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if kind == 'cuda' and num_gpus and (not index or (index.isdigit() and int(index) < num_gpus)):
        return f'cuda:{index or torch.cuda.current_device()}'
    names = ', '.join(['cpu', *(f'cuda:{index}' for index in range(num_gpus))])
    raise InputError(f'Device {name!r} is not available. Choose one of: {names}')


def check_precision(precision: str) -> str:
    """Return ``precision``, or raise ``InputError`` if it is not one of ``PRECISIONS``."""
    if precision not in PRECISIONS:
        raise InputError(f'precision must be one of {PRECISIONS}, not {precision!r}.')
    return precision


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Return whether ``precision`` means bfloat16. 'auto' does if ``device`` has it natively."""
    if precision != 'auto':
        return precision == 'bfloat16'
    if device.type == 'cuda':
        return torch.cuda.get_device_capability(device) >= _MIN_BFLOAT16_CAPABILITY
    return _has_cpu_feature('avx512bf16')


def uses_int8(precision: str, device: torch.device) -> bool:
    """Return whether ``precision`` means int8 for a frozen backbone that supports it.

    'auto' does on an x86 processor with AVX2 and without bfloat16.
    """
    is_eligible = precision == 'auto' and device.type == 'cpu' and _has_cpu_feature('avx2')
    has_kernels = torch.__version__ >= '2.4' and torch.backends.mkldnn.is_available()
    return is_eligible and has_kernels and not uses_bfloat16(precision, device)


def mixed_precision(precision: str, device: torch.device) -> AbstractContextManager[Any]:
    """Return the autocast context for ``precision``."""
    if uses_bfloat16(precision, device):
        return torch.autocast(device.type, torch.bfloat16)
    return nullcontext()


class _AttentionByHead(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.nn.functional.scaled_dot_product_attention and len(args) == 3:
            options = dict(kwargs)
            bias = options.pop('attn_mask', None)
            is_plain = not any(options.values()) and (bias is None or bias.is_floating_point())
            if is_plain and args[0].dtype == torch.bfloat16:
                return _attend(args[0], args[1], args[2], bias)
        return func(*args, **kwargs)


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    query, outputs = query * query.shape[-1] ** -0.5, []
    if bias is not None:
        bias = bias.to(query.dtype).expand(*query.shape[:-1], key.shape[-2])
    for index in itertools.product(*map(range, query.shape[:-2])):
        logits = query[index] @ key[index].T
        logits = logits if bias is None else logits.add_(bias[index])
        outputs.append(logits.softmax(-1) @ value[index])
    return torch.stack(outputs).unflatten(0, query.shape[:-2])


def fast_attention(device: torch.device) -> AbstractContextManager[Any]:
    """Without AMX, torch's fused CPU attention gains nothing from bfloat16; plain products do."""
    if device.type == 'cpu' and _has_cpu_feature('avx512bf16') and not _has_cpu_feature('amx-bf16'):
        return _AttentionByHead()
    return nullcontext()
