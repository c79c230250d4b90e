"""Loading pretrained weights. ``pretrained`` is True, False, or the path of a local file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from ...errors import InputError

VGG16_MODEL_NAME = 'vgg16.tv_in1k'


@contextmanager
def wrap_download_errors(model_name: str, pretrained: bool | str) -> Iterator[None]:
    """Convert any failure to download or load weights into an ``InputError``."""
    try:
        yield
    except Exception as error:
        source = f'the file {pretrained}' if isinstance(pretrained, str) else 'the network'
        raise InputError(
            f'Cannot load the weights of {model_name} from {source} ({error}). Connect once so '
            'that they are cached, or pass --cfg-options model.backbone.pretrained=FILE.'
        ) from error


def create_timm_model(model_name: str, **options: Any) -> nn.Module:
    """Call ``timm.create_model``."""
    import timm  # Slow to import.

    return timm.create_model(model_name, **options)


def load_timm_model(model_name: str, pretrained: bool | str, **options: Any) -> nn.Module:
    """Return a timm model with its pretrained weights."""
    overlay = None
    if isinstance(pretrained, str):
        # Otherwise timm reads any file as .npz if the model's original weights were one.
        overlay = {'file': pretrained, 'custom_load': pretrained.endswith('.npz')}
    with wrap_download_errors(model_name, pretrained):
        return create_timm_model(
            model_name, pretrained=True, pretrained_cfg_overlay=overlay, **options
        )
