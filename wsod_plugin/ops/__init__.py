"""Pure functions on tensors and arrays, free of OpenMMLab and of the rest of the package.

Boxes are float ``x1, y1, x2, y2``. On a feature map they are in cells: cell (0, 0) is 0, 0, 1, 1.
"""
