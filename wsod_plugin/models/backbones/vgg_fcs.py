"""VGG16's two fully connected layers."""

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn

from .weights import VGG16_MODEL_NAME, load_timm_model

POOLED_SIZE = 7


def load_imagenet_fcs(pretrained: bool | str) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the state dicts of fc6 (4096×7×7×512) and fc7."""
    layers = load_timm_model(VGG16_MODEL_NAME, pretrained).get_submodule('pre_logits')
    fc6, fc7 = (layers.get_submodule(name).state_dict() for name in ('fc1', 'fc2'))
    fc6['weight'], fc7['weight'] = fc6['weight'].movedim(1, 3), fc7['weight'].flatten(1)
    return fc6, fc7


class VGGSharedFCs(BaseModule):
    """fc6 and fc7, on N×C×7×7 inputs.

    Args:
        in_channels: C.
        fc_out_channels: The width of both layers.
        pretrained: True or a local file for the ImageNet weights, which need 512 and 4096 channels.
        dropout: The probability after each layer.
    """

    def __init__(
        self,
        in_channels: int = 512,
        fc_out_channels: int = 4096,
        pretrained: bool | str = True,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.pretrained, self.out_channels = pretrained, fc_out_channels
        self.fc6 = nn.Linear(in_channels * POOLED_SIZE**2, fc_out_channels)
        self.fc7 = nn.Linear(fc_out_channels, fc_out_channels)
        self.activation = nn.Sequential(nn.ReLU(inplace=True), nn.Dropout(dropout))

    @torch.no_grad()
    def init_weights(self) -> None:
        if self.pretrained:
            fc6, fc7 = load_imagenet_fcs(self.pretrained)
            self.fc6.load_state_dict({**fc6, 'weight': fc6['weight'].flatten(1)})
            self.fc7.load_state_dict(fc7)

    def forward(self, pooled: Tensor) -> Tensor:
        # fc6 reads channels last, which is the memory layout of pooled features.
        hidden = self.activation(self.fc6(pooled.movedim(1, 3).flatten(1)))
        return self.activation(self.fc7(hidden))
