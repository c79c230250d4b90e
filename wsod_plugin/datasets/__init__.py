"""Data formats, data sets, samplers and transforms."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that light submodules load without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
