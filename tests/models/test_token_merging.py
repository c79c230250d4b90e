from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from helpers import TINY_BACKBONE
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import MODELS
from torch.testing import assert_close

from wsod_plugin.apis import inferencer
from wsod_plugin.apis.loading import read_config
from wsod_plugin.errors import InputError
from wsod_plugin.models.backbones import merged_vit
from wsod_plugin.models.backbones.frozen import FrozenBackbone
from wsod_plugin.ops.token_merging import match_tokens
from wsod_plugin.utils import hardware


def build_backbone(token_ratios):
    torch.manual_seed(0)
    return MODELS.build({**TINY_BACKBONE, 'depth': 2, 'token_ratios': token_ratios}).eval()


@given(st.integers(2, 30), st.floats(0.5, 1), st.integers(0, 99))
def test_every_group_has_a_token(num_tokens, ratio, seed):
    torch.manual_seed(seed)
    num_groups = int(ratio * num_tokens)
    descriptors, positions = torch.randn(2, num_tokens, 3), torch.rand(2, num_tokens, 2)
    for group_inds in match_tokens(descriptors, positions, num_groups):
        assert group_inds.unique().tolist() == list(range(num_groups))


def test_the_nearest_of_equal_tokens_are_joined():
    descriptors = torch.eye(3)[None, [0, 1, 2, 0, 2, 2]]
    positions = torch.arange(6.0)[None, :, None].expand(-1, -1, 2)
    assert match_tokens(descriptors, positions, 5).tolist() == [[0, 1, 2, 3, 4, 4]]


def test_a_ratio_of_one_matches_timm(device):
    images = torch.randn(2, 3, 80, 128, device=device)
    assert_close(*(build_backbone(ratios).to(device)(images) for ratios in ([1], None)))


def test_merging_equal_patches_is_exact_if_attention_counts_them(monkeypatch, device):
    monkeypatch.setattr(merged_vit, '_SIZE_POWER', 1)
    images = torch.randn(2, 3, 80, 128, device=device)
    images[..., :56, :] = 1
    merged, exact = (build_backbone(ratios).to(device) for ratios in ([0.85, 0.75], None))
    for backbone in (merged, exact):
        backbone.model.pos_embed.data.zero_()
        for block in backbone.model.blocks:
            block.attn.proj.weight.data *= 20
    assert_close(merged(images), exact(images), atol=1e-2, rtol=0)


@pytest.mark.parametrize('bfloat16', [False, True])
def test_merged_features_approximate_the_exact_ones_and_ignore_the_batch(bfloat16, device):
    images = (
        torch.randn(2, 3, 5, 4, device=device).repeat_interleave(16, 2).repeat_interleave(32, 3)
    )
    merged, exact = (
        FrozenBackbone(build_backbone(r).to(device), bfloat16) for r in ([0.8, 0.5], None)
    )
    feats = merged(images).float()
    assert feats[0].flatten(1).unique(dim=1).shape[1] == 10 * 16 // 2
    assert torch.cosine_similarity(feats, exact(images).float()).mean() > 0.9
    assert torch.cosine_similarity(feats[1:], merged(images[1:]).float()).mean() > 0.999
    assert merged.compute_digest() != exact.compute_digest()


def test_other_backbones_are_refused():
    with pytest.raises(InputError, match='plain ViT'):
        MODELS.build(dict(type='TimmTrunk', model_name='resnet18', token_ratios=[0.5]))


@pytest.mark.parametrize('bias_shape', [None, (2, 1, 1, 7), (5, 7)])
def test_attention_by_head_matches_the_fused_operator(bias_shape):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, num_tokens, 8).bfloat16() for num_tokens in (5, 7, 7)]
    bias = bias_shape and torch.randn(bias_shape)
    expected = F.scaled_dot_product_attention(*(x.float() for x in inputs), attn_mask=bias)
    spy = mock.patch.object(hardware, '_attend', wraps=hardware._attend)
    with spy as attend, hardware._AttentionByHead():
        actual = F.scaled_dot_product_attention(*inputs, attn_mask=bias, dropout_p=0.0)
    attend.assert_called_once()
    assert_close(actual.float(), expected, atol=0.03, rtol=0)


@pytest.mark.parametrize(
    ('fast', 'precision', 'configured_ratios', 'last_ratio'),
    [
        (None, 'auto', None, 0.72 if torch.__version__ >= '2.4' else 1),
        (None, 'auto', [1, 0.6], 0.6),
        (None, 'float32', None, 1),
        (False, 'auto', None, 1),
        (True, 'float32', None, 0.33),
    ],
)
def test_detection_merges_tokens_by_default_unless_the_precision_is_set(
    fast, precision, configured_ratios, last_ratio, monkeypatch
):
    config = read_config('map_refine_dinov2s_voc').model
    config.backbone.update(pretrained=False, depth=1, token_ratios=configured_ratios)
    model = mock.Mock(detector=MODELS.build({**config, 'precision': precision}))
    monkeypatch.setattr(inferencer, 'load_model', lambda *_: model)
    detector = inferencer.WSODInferencer(device='cpu', fast=fast).detector
    assert (detector.get_frozen_backbone().network.token_ratios or [1])[-1] == last_ratio
