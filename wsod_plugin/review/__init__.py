"""The correction page of ``wsod review``: its server, its storage and the review order."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so worker processes do not import Flask.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
