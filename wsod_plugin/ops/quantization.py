"""Affine 8-bit quantization with a scale for each row, on the CPU."""

import math

import numba
import numpy as np

_MAX_LEVEL = np.float32(255)
_MIN_RANGE = np.float32(1e-30)
_GELU_BOUND = np.float32(4)  # Beyond it, GELU is within 2e-4 of ReLU.


def _fit_gelu_polynomial(degree: int) -> tuple[np.float32, ...]:
    """Return P, highest power first, such that the normal CDF is about ``0.5 + x * P(x²)``."""
    xs = float(_GELU_BOUND) * np.cos(np.linspace(0, np.pi / 2, 200, endpoint=False))
    targets = [math.erf(x / math.sqrt(2)) / (2 * x) for x in xs]
    return tuple(np.polyfit(xs**2, targets, degree, w=xs**2).astype(np.float32))


_GELU_COEFFICIENTS = _fit_gelu_polynomial(6)


@numba.njit(inline='always')
def _flip_negative_bits(bits: np.int32) -> np.int32:
    """Convert a float32's bits to an integer that sorts as the float does, or convert it back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@numba.njit(cache=True, nogil=True, fastmath=True)
def quantize_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Approximate finite, contiguous N×C float32 ``values`` by ``levels * scales + offsets``.

    Returns:
        N×C uint8 levels, N scales and N offsets.
    """
    num_rows, num_columns = values.shape
    levels = np.empty(values.shape, np.uint8)
    scales, offsets = np.empty(num_rows, np.float32), np.empty(num_rows, np.float32)
    bits, limit_bits = values.view(np.int32), np.empty(2, np.int32)
    limits = limit_bits.view(np.float32)
    for row in range(num_rows):
        # The compiler vectorizes the minimum and maximum of integers, and not those of floats.
        low = high = _flip_negative_bits(bits[row, 0])
        for column in range(num_columns):
            key = _flip_negative_bits(bits[row, column])
            low, high = min(low, key), max(high, key)
        limit_bits[0], limit_bits[1] = _flip_negative_bits(low), _flip_negative_bits(high)
        minimum, maximum = limits[0], limits[1]
        scales[row], offsets[row] = max(maximum - minimum, _MIN_RANGE) / _MAX_LEVEL, minimum
        factor = np.float32(1) / scales[row]
        for column in range(num_columns):
            levels[row, column] = np.int32(
                (values[row, column] - minimum) * factor + np.float32(0.5)
            )
    return levels, scales, offsets


@numba.njit(cache=True, nogil=True, fastmath=True)
def dequantize_products(
    products: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    weight_sums: np.ndarray,
    bias: np.ndarray,
) -> None:
    """Convert the N×K ``levels @ weight.T`` to ``values @ weight.T + bias``, in place.

    ``weight_sums`` is the sum of each of the weight's K rows.
    """
    for row in range(len(products)):
        scale, offset = scales[row], offsets[row]
        for column in range(len(bias)):
            shift = offset * weight_sums[column] + bias[column]
            products[row, column] = products[row, column] * scale + shift


@numba.njit(cache=True, nogil=True, fastmath=True)
def apply_gelu(values: np.ndarray) -> None:
    """Apply GELU to flat float32 ``values`` in place, with an error far below an 8-bit step.

    A polynomial vectorizes, and is nearly three times as fast as torch's error function.
    """
    for index in range(len(values)):
        value = max(values[index], -_GELU_BOUND)
        x, polynomial = min(value, _GELU_BOUND), np.float32(0)
        for power in range(len(_GELU_COEFFICIENTS)):
            polynomial = polynomial * (x * x) + _GELU_COEFFICIENTS[power]
        values[index] = value * (np.float32(0.5) + x * polynomial)
