"""Data preprocessors."""

from .view_preprocessor import ViewPreprocessor

__all__ = ['ViewPreprocessor']
