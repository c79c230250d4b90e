from contextlib import nullcontext
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torchvision.models import vgg

from wsod_plugin.models.backbones.classic import VGG16Trunk
from wsod_plugin.models.backbones.frozen import FrozenBackbone
from wsod_plugin.models.backbones.winograd_conv import WinogradConv2d
from wsod_plugin.ops import winograd
from wsod_plugin.utils.parallel import limit_intra_op_threads


@pytest.fixture
def winograd_spy():
    spy = mock.patch.object(winograd, 'convolve_by_winograd', wraps=winograd.convolve_by_winograd)
    with limit_intra_op_threads(), spy as function:
        yield function


@pytest.mark.parametrize(
    ('options', 'side', 'autocast', 'expected_call_count'),
    [
        ({}, 25, False, 1),
        ({}, 24, False, 0),
        ({}, 25, True, 0),
        ({'dilation': 2}, 25, False, 0),
        ({'stride': 2}, 25, False, 0),
        ({'groups': 2}, 25, False, 0),
    ],
)
def test_only_plain_float32_convolutions_of_large_inputs_use_winograd(
    options, side, autocast, expected_call_count, winograd_spy
):
    layer, inputs = WinogradConv2d(64, 4, 3, padding=1, **options), torch.randn(1, 64, side, side)
    with torch.autocast('cpu', torch.bfloat16) if autocast else nullcontext():
        expected = F.conv2d(inputs, layer.weight, layer.bias, padding=1, **options)
        assert_close(layer(inputs), expected, atol=1e-4, rtol=0)
    assert winograd_spy.call_count == expected_call_count


@torch.no_grad()
def test_frozen_vgg16_matches_torchvision(winograd_spy):
    trunk, images = VGG16Trunk(pretrained=False), torch.randn(2, 3, 37, 50)
    trunk.init_weights()
    reference = vgg.make_layers(vgg.cfgs['D'])[:-1]
    reference.load_state_dict(trunk.features.state_dict())
    expected = reference(images)
    actual = FrozenBackbone(trunk, bfloat16=False)(images).float()
    assert_close(actual, expected, atol=1e-3 * expected.std().item(), rtol=2**-8)
    assert winograd_spy.call_count == 12  # Every layer but the first.
