import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from wsod_plugin.ops.winograd import convolve_by_winograd, transform_kernels

SIDES, COUNTS = st.integers(1, 13), st.integers(1, 3)
FORMATS = st.sampled_from([torch.contiguous_format, torch.channels_last])


@given(COUNTS, COUNTS, COUNTS, SIDES, SIDES, FORMATS)
def test_outputs_and_gradients_match_conv2d_in_float64(
    batch_size, in_channels, out_channels, height, width, memory_format
):
    inputs, weight = (
        torch.randn(shape).contiguous(memory_format=memory_format).requires_grad_()
        for shape in ((batch_size, in_channels, height, width), (out_channels, in_channels, 3, 3))
    )
    bias = torch.randn(out_channels, requires_grad=True)
    actual = convolve_by_winograd(inputs, transform_kernels(weight), bias).relu_()
    expected = F.conv2d(inputs.double(), weight.double(), bias.double(), padding=1).float().relu()
    assert_close(actual, expected, atol=2e-4, rtol=0)
    output_gradient = torch.randn_like(expected) * (expected > 1e-3)
    gradients = [
        torch.autograd.grad(outputs, (inputs, weight, bias), output_gradient)
        for outputs in (actual, expected)
    ]
    assert_close(*gradients, atol=1e-3, rtol=0)
