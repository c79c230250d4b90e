"""VGG16, AlexNet and GoogLeNet, truncated as in section 4.1 of SFCM."""

from collections import OrderedDict

import torch
import torchvision
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torchvision.models import vgg

from .weights import VGG16_MODEL_NAME, load_timm_model, wrap_download_errors
from .winograd_conv import WinogradConv2d

_BLOCK_ENDS = (0, 5, 10, 17, 24, 30)
_MIN_CACHED_BLOCKS = 4  # Earlier feature maps are too large to be worth storing.
_POOL4_INDEX = 23


class _Trunk(BaseModule):
    features: nn.Sequential

    def __init__(self, pretrained: bool | str = True) -> None:
        super().__init__()
        self.pretrained = pretrained

    def load_pretrained_layers(self) -> nn.Module:
        """Return a pretrained module with the layers of ``features`` under the same names."""
        raise NotImplementedError

    def init_weights(self) -> None:
        if self.pretrained:
            source = self.load_pretrained_layers().state_dict()
            self.features.load_state_dict({key: source[key] for key in self.features.state_dict()})
            return
        for layer in self.features.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity='relu')

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.features(images),)

    def _load_torchvision(self, model: nn.Module, name: str) -> nn.Module:
        with wrap_download_errors(name, self.pretrained):
            if isinstance(self.pretrained, str):
                state = torch.load(self.pretrained, 'cpu', weights_only=True)
            else:
                state = torchvision.models.get_model_weights(name).DEFAULT.get_state_dict()
            model.load_state_dict(state)
        return model


@MODELS.register_module()
class VGG16Trunk(_Trunk):
    """VGG16 up to conv5_3: 512 channels at stride 16.

    Args:
        pretrained: True for the ImageNet weights, or a local file.
        dilated: Drop pool4 and dilate conv5, for stride 8, as OICR does.
        frozen_blocks: How many of the five blocks are frozen. With four, their output is cached.
    """

    def __init__(
        self, pretrained: bool | str = True, dilated: bool = False, frozen_blocks: int = 0
    ) -> None:
        super().__init__(pretrained)
        self.features = vgg.make_layers(vgg.cfgs['D'])[:-1]
        for index, layer in enumerate(self.features):
            if isinstance(layer, nn.Conv2d):
                self.features[index] = WinogradConv2d(
                    layer.in_channels, layer.out_channels, 3, padding=1
                )
        self.frozen_blocks = frozen_blocks
        self.features[: _BLOCK_ENDS[frozen_blocks]].requires_grad_(False)
        if dilated:
            self.features[_POOL4_INDEX] = nn.Identity()
            for layer in self.features[_POOL4_INDEX:]:
                if isinstance(layer, nn.Conv2d):
                    layer.dilation = layer.padding = (2, 2)

    def split_frozen_prefix(self) -> tuple[nn.Module, nn.Module] | None:
        """Return the frozen layers and the remaining ones, if the former are worth caching."""
        if self.frozen_blocks < _MIN_CACHED_BLOCKS:
            return None
        end = _BLOCK_ENDS[self.frozen_blocks]
        return self.features[:end], self.features[end:]

    def load_pretrained_layers(self) -> nn.Module:
        return load_timm_model(VGG16_MODEL_NAME, self.pretrained).get_submodule('features')


@MODELS.register_module()
class AlexNetTrunk(_Trunk):
    """AlexNet without pool5: 256 channels, 13×13 for an input of 224."""

    def __init__(self, pretrained: bool | str = True) -> None:
        super().__init__(pretrained)
        self.features = torchvision.models.alexnet().features[:-1]

    def load_pretrained_layers(self) -> nn.Module:
        model = self._load_torchvision(torchvision.models.alexnet(), 'alexnet')
        return model.get_submodule('features')


@MODELS.register_module()
class GoogLeNetTrunk(_Trunk):
    """GoogLeNet up to inception5b: 1024 channels at stride 32."""

    mean = std = (127.5, 127.5, 127.5)

    def __init__(self, pretrained: bool | str = True) -> None:
        super().__init__(pretrained)
        layers = list(torchvision.models.googlenet(init_weights=False).named_children())
        end = [name for name, _ in layers].index('inception5b') + 1
        self.features = nn.Sequential(OrderedDict(layers[:end]))

    def load_pretrained_layers(self) -> nn.Module:
        return self._load_torchvision(torchvision.models.googlenet(init_weights=False), 'googlenet')
