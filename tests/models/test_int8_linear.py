import pickle
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import MODELS
from scenes import scene
from torch.testing import assert_close

from wsod_plugin.apis.loading import read_config
from wsod_plugin.models.backbones.int8_linear import Int8Linear, PolynomialGELU
from wsod_plugin.utils import hardware


def mock_cpu_features(*features):
    return mock.patch.object(hardware, '_has_cpu_feature', lambda name: name in features)


with mock_cpu_features('avx2'):
    pytestmark = pytest.mark.skipif(
        not hardware.uses_int8('auto', torch.device('cpu')), reason='needs torch 2.4 with oneDNN'
    )


@given(st.integers(1, 9), st.integers(2, 70), st.integers(1, 40), st.booleans())
def test_representable_values_give_exact_products(num_tokens, in_features, out_features, has_bias):
    # Most levels are extreme, so that a saturating sum would show.
    layer = torch.nn.Linear(in_features, out_features, has_bias).requires_grad_(False)
    layer.weight.copy_((90 * torch.randn_like(layer.weight)).round().clamp(-63, 63))
    layer.weight[:, 0] = 63
    layer.weight *= torch.rand(out_features, 1) / 63
    levels = (200 + 200 * torch.randn(2, num_tokens, in_features)).round().clamp(0, 255)
    levels[..., 0], levels[..., 1] = 255, 0
    inputs = levels / 255 * (0.1 + torch.rand(2, num_tokens, 1)) + torch.randn(2, num_tokens, 1)
    assert_close(Int8Linear(layer)(inputs), layer(inputs), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_a_token_does_not_depend_on_the_others_and_the_layer_pickles():
    layer, inputs = torch.nn.Linear(64, 8), torch.randn(5, 64)
    inputs[1], inputs[2] = 1000 * inputs[1], 3
    quantized = Int8Linear(layer)
    outputs = quantized(inputs)
    assert_close(outputs[[0, 2]], layer(inputs)[[0, 2]], atol=0.05, rtol=0)
    assert_close(pickle.loads(pickle.dumps(quantized))(inputs[:1]), outputs[:1])


def test_polynomial_gelu_matches_torch():
    inputs = torch.cat([torch.linspace(-6, 6, 5001), torch.tensor([-1e4, -50, 50, 1e4])])
    expected = torch.nn.functional.gelu(inputs)
    assert_close(PolynomialGELU()(inputs), expected, atol=3e-4, rtol=1e-4)


def test_auto_selects_int8_without_bfloat16_and_keeps_the_features():
    config = read_config('map_refine_dinov2s_voc').model
    config.backbone.update(pretrained=False, depth=2, init_values=1.0)
    model = MODELS.build(config)
    for name, weight in model.backbone.named_parameters():
        if name.endswith(('gamma', 'proj.bias', 'fc2.bias')):
            weight.uniform_(-1, 1)
    image = torch.from_numpy(scene(0, 112, 140)[0]).movedim(2, 0)[None]
    image = model.data_preprocessor.normalize(image)

    def get_backbone(precision, *features):
        model.precision = precision
        with mock_cpu_features(*features):
            return model.get_frozen_backbone()

    def count_int8_layers(backbone):
        return sum(isinstance(layer, Int8Linear) for layer in backbone.network.modules())

    quantized, exact = get_backbone('auto', 'avx2'), get_backbone('float32', 'avx2')
    others = exact, get_backbone('auto', 'avx2', 'avx512bf16'), get_backbone('auto')
    assert list(map(count_int8_layers, (quantized, *others))) == [8, 0, 0, 0]
    assert quantized.compute_digest() != exact.compute_digest()
    actual, expected = quantized(image).float(), exact(image).float()
    assert 0 < (actual - expected).norm() < 0.05 * expected.norm()
