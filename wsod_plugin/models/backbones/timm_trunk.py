"""Any timm model as a backbone."""

import math
from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor

from ...errors import InputError
from .merged_vit import forward_merged
from .weights import create_timm_model, load_timm_model


@MODELS.register_module()
class TimmTrunk(BaseModule):
    """The last feature map of a timm model; for a vision transformer, its patch tokens.

    Args:
        model_name: The name in timm's registry.
        pretrained: True to download the weights when training starts, or a local file.
        token_ratios: If not None, a plain ViT merges tokens; see ``forward_merged``.
        **options: For ``timm.create_model``. Plain ViTs need ``dynamic_img_size=True``, and
            models with a fixed input size need a pipeline that resizes to it.

    Attributes:
        mean: The RGB mean in [0, 255] that the pretrained weights expect.
        std: The standard deviation, likewise.
        is_dinov2: Only this family runs in int8 and merges tokens by default, since the cost in
            accuracy is unmeasured on others.
    """

    def __init__(
        self,
        model_name: str,
        pretrained: bool | str = True,
        token_ratios: Sequence[float] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.model_name, self.pretrained = model_name, pretrained
        self.options = {'num_classes': 0, **options}
        self.model: Any = create_timm_model(model_name, **self.options)
        pretrained_cfg: Any = self.model.pretrained_cfg
        self.mean, self.std = (
            [round(255 * value, 4) for value in pretrained_cfg[key]] for key in ('mean', 'std')
        )
        self._uses_intermediates = False
        self.is_plain_vit = type(self.model).__name__ == 'VisionTransformer'
        self.is_dinov2 = self.is_plain_vit and 'dinov2' in model_name
        if token_ratios and not self.is_plain_vit:
            raise InputError(f'token_ratios needs a plain ViT, not model_name={model_name!r}.')
        self.token_ratios = token_ratios

    def extra_repr(self) -> str:
        # The feature cache's key includes this text, so it names the merging method.
        merging = f', weighted token_ratios={list(self.token_ratios)}' if self.token_ratios else ''
        return f'{self.model_name}, {sorted(self.options.items())}{merging}'

    def init_weights(self) -> None:
        if self.pretrained:
            source = load_timm_model(self.model_name, self.pretrained, **self.options)
            self.model.load_state_dict(source.state_dict())

    def forward(self, images: Tensor) -> tuple[Tensor]:
        if self.token_ratios:
            return (forward_merged(self.model, images, self.token_ratios),)
        if self._uses_intermediates:
            return (self._forward_intermediates(images),)
        features = self.model.forward_features(images)
        if features.ndim == 4:
            is_channels_last = getattr(self.model, 'output_fmt', None) == 'NHWC'
            return (features.movedim(3, 1) if is_channels_last else features,)
        patch_embed = getattr(self.model, 'patch_embed', None)
        if hasattr(patch_embed, 'dynamic_feat_size') and hasattr(self.model, 'num_prefix_tokens'):
            grid_size = self.model.patch_embed.dynamic_feat_size(images.shape[2:])
            patches = features[:, self.model.num_prefix_tokens :]
            if patches.shape[1:2] == (math.prod(grid_size),):
                return (patches.unflatten(1, grid_size).movedim(3, 1),)
        # The other transformers pool, reorder or drop their patch tokens in forward_features.
        self._uses_intermediates = True
        return (self._forward_intermediates(images),)

    def _forward_intermediates(self, images: Tensor) -> Tensor:
        if not hasattr(self.model, 'forward_intermediates'):
            raise InputError(
                f'This version of timm gives no feature map for model_name={self.model_name!r}. '
                'Upgrade timm, or choose another backbone.'
            )
        return self.model.forward_intermediates(images, indices=1, intermediates_only=True)[-1]
