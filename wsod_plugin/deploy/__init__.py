"""Export of trained models for use outside MMDetection."""

from .onnx_export import export_onnx

__all__ = ['export_onnx']
