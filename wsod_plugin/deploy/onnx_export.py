"""``wsod export``."""

import importlib.util
import inspect
import io
import json
import warnings
from pathlib import Path

import torch

from ..apis.loading import load_model
from ..errors import InputError
from ..utils.files import PathLike, write_file
from ..utils.hardware import resolve_device
from .traceable_detector import TraceableDetector

_OPSET_VERSION = 18  # The first whose Resize antialiases.
_EXAMPLE_SHAPE = (120, 160, 3)
_OUTPUT_NAMES = ('bboxes', 'scores', 'labels')


def export_onnx(run: PathLike, out: PathLike, device: str | None = None) -> Path:
    """Write a MapRefine model as one ONNX file. ``docs/deploy.md`` describes its interface.

    The graph is traced on the CPU and does not depend on ``device``, which is only validated.
    """
    resolve_device(device)
    if importlib.util.find_spec('onnx') is None:
        raise InputError('Exporting needs the onnx package: install the "onnx" extra.')
    import onnx

    model = load_model(run)
    module = TraceableDetector(model.detector, model.pipeline.transforms).eval()
    # The tracing exporter is the only one in torch 2.1, and needs no further package.
    has_dynamo = 'dynamo' in inspect.signature(torch.onnx.export).parameters
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter('ignore')
        torch.onnx.export(
            module,
            (torch.zeros(_EXAMPLE_SHAPE, dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            input_names=['image'],
            output_names=list(_OUTPUT_NAMES),
            dynamic_axes={
                'image': {0: 'height', 1: 'width'},
                **{name: {0: 'num_detections'} for name in _OUTPUT_NAMES},
            },
            opset_version=_OPSET_VERSION,
            **({'dynamo': False} if has_dynamo else {}),  # type: ignore[arg-type]
        )
    graph = onnx.load_from_string(buffer.getvalue())
    metadata = {'classes': model.classes, 'score_thresholds': model.score_thresholds}
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    write_file(out, graph.SerializeToString())
    return Path(out)
