"""The promptable segmenter: SAM 2.1, behind the cache."""

import functools
import importlib.util
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from mmengine.utils import digit_version
from torch import Tensor

from ...errors import InputError
from ...utils.cache import Cache, Entry
from ...utils.files import PathLike, compute_file_digest
from ...utils.hardware import check_precision, uses_bfloat16, uses_int8
from ...utils.images import read_image, resize
from ..data_preprocessors import ViewPreprocessor
from ..request_batcher import RequestBatcher
from .sam_decoder import decode_masks
from .sam_encoder import encode_images, quantize_encoder

_CACHE_VERSION = 1
_MODEL_SUFFIXES = ('.bin', '.json', '.safetensors')
_FEATURE_STRIDES = (4, 8, 16)
_PROMPT_BATCH_SIZES = {'cpu': 8, 'cuda': 64}
_CACHE_BYTES_PER_PIXEL = 5  # Embeddings take 4, and masks about 1.
_STABILITY_OFFSET = 1.0  # In mask logits.
_load_lock = threading.Lock()


def is_segmenter_available() -> bool:
    """Return whether transformers is installed, and torch is recent enough for its SAM 2."""
    is_installed = importlib.util.find_spec('transformers') is not None
    return is_installed and digit_version(torch.__version__) >= digit_version('2.4')


@functools.cache
def _load_network(model_name: str, input_size: int, device: torch.device, int8: bool) -> Any:
    if not is_segmenter_available():
        raise InputError(
            f'The segmenter needs torch 2.4 or later (found {torch.__version__}) and transformers: '
            'install the "sam" extra, or use the config map_refine_dinov2s_voc.'
        )
    import transformers  # Slow to import.

    verbosity = transformers.logging.get_verbosity()
    has_progress_bar = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # The weights file also holds the video modules.
    try:
        config: Any = transformers.Sam2Config.from_pretrained(model_name)
        config.prompt_encoder_config.image_size = input_size
        config.vision_config.backbone_config.image_size = [input_size] * 2
        config.vision_config.backbone_feature_sizes = [
            [input_size // stride] * 2 for stride in _FEATURE_STRIDES
        ]
        with torch.random.fork_rng([]):  # Loading must not shift the training run's random state.
            network = transformers.Sam2Model.from_pretrained(model_name, config=config)
    except OSError as error:
        raise InputError(
            f'Cannot load the segmenter {model_name} ({error}). Connect once so that it is cached, '
            'or pass --cfg-options model.pseudo_labeler.segmenter.model_name=DIRECTORY.'
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if has_progress_bar:
            transformers.logging.enable_progress_bar()
    if int8:
        quantize_encoder(network)
    return network.eval().requires_grad_(False).to(device)


@MODELS.register_module()
class SAM2Segmenter:
    """Predicts class-agnostic masks from point and box prompts. Safe to call from several threads.

    The image is stretched to a square. Its embedding and each prompt's masks are cached, so a
    later run decodes only the prompts that are new. Embeddings are quantized to 8 bits whether or
    not they come from the cache.

    Args:
        model_name: A Hugging Face repository or a local directory with a ``Sam2Model``.
        input_size: The square's side in pixels. Masks have a quarter of it.
        precision: Of the image encoder, as for ``WeakDetector``. Prompts are decoded in float32.
    """

    def __init__(
        self,
        model_name: str = 'facebook/sam2.1-hiera-tiny',
        input_size: int = 512,
        precision: str = 'auto',
    ) -> None:
        self.model_name, self.input_size = model_name, input_size
        self.mask_size = input_size // _FEATURE_STRIDES[0]
        self.precision = check_precision(precision)
        self._batcher = RequestBatcher(self._encode)
        self._caches: dict[tuple[str, bool, bool], Cache] = {}

    def _get_cache(self, kind: str, device: torch.device) -> Cache:
        key = kind, uses_bfloat16(self.precision, device), uses_int8(self.precision, device)
        if key not in self._caches:
            paths = sorted(Path(self.model_name).glob('*'))
            digests = [
                compute_file_digest(path) for path in paths if path.suffix in _MODEL_SUFFIXES
            ]
            settings = [_CACHE_VERSION, digests or self.model_name, self.input_size, *key[1:]]
            self._caches[key] = Cache(kind, settings)
        return self._caches[key]

    def require_space(self, paths: Sequence[PathLike], device: torch.device) -> None:
        """Raise ``InputError`` if the embeddings that these images lack do not fit in the cache."""
        cache = self._get_cache('embeddings', device)
        num_missing = sum(compute_file_digest(path) not in cache for path in paths)
        cache.require_space(num_missing * _CACHE_BYTES_PER_PIXEL * self.input_size**2)

    def get_network(self, device: torch.device) -> Any:
        """Return the ``Sam2Model``, which is loaded on first use."""
        int8 = uses_int8(self.precision, device)
        with _load_lock:
            return _load_network(self.model_name, self.input_size, device, int8)

    def _encode(self, pixels: Tensor) -> tuple[Tensor, ...]:
        network, device = self.get_network(pixels.device), pixels.device
        bfloat16 = uses_bfloat16(self.precision, device)
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            return tuple(embedding.float() for embedding in encode_images(network, pixels))

    @torch.no_grad()
    def embed_image(self, path: PathLike, device: torch.device) -> list[Tensor]:
        """Return the image's 1×C×h×w embeddings at each of ``_FEATURE_STRIDES``."""

        def compute_entry() -> Entry:
            size = self.input_size
            image = torch.from_numpy(resize(read_image(path, size), size, size))
            # SAM expects ImageNet's statistics, which are the preprocessor's defaults.
            pixels = ViewPreprocessor().to(device).normalize(image.movedim(2, 0)[None])
            entry = {}
            for level, embedding in enumerate(self._batcher(pixels)):
                offset = embedding.amin((2, 3), keepdim=True)
                scale = (embedding.amax((2, 3), keepdim=True) - offset).clamp(min=1e-6) / 255
                entry[f'values{level}'] = ((embedding - offset) / scale).round().byte()
                entry[f'offset{level}'], entry[f'scale{level}'] = offset, scale
            return entry

        cache = self._get_cache('embeddings', device)
        entry = cache.fetch(compute_file_digest(path), compute_entry)
        entry = {name: tensor.to(device) for name, tensor in entry.items()}
        return [
            entry[f'values{level}'] * entry[f'scale{level}'] + entry[f'offset{level}']
            for level in range(len(_FEATURE_STRIDES))
        ]

    def predict_masks(self, path: PathLike, prompts: Tensor, device: torch.device) -> InstanceData:
        """Segment the image at each prompt.

        Args:
            path: The image file.
            prompts: P×4 ``x1, y1, x2, y2`` as fractions of the upright image's sides, P > 0. A row
                whose corners coincide is a point.
            device: Where the network runs.

        Returns:
            On the CPU, three instances per prompt: ``masks`` (binary, ``mask_size`` square),
            ``iou_scores`` (the network's estimate) and ``stability_scores``.
        """
        key, cache = compute_file_digest(path), self._get_cache('masks', device)
        prompts = (prompts.cpu() * self.input_size).round().short()
        entry = cache.load(key) or {}
        stored_prompts = set(map(tuple, entry['prompts'].tolist())) if entry else set()
        new_prompts = sorted(set(map(tuple, prompts.tolist())) - stored_prompts)
        if new_prompts:
            decoded = self._decode(self.embed_image(path, device), torch.tensor(new_prompts))
            parts = [entry, *decoded] if entry else decoded
            entry = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
            entry = cache.store(key, entry)
        rows = (prompts[:, None] == entry['prompts']).all(2).byte().argmax(1)
        masks = torch.from_numpy(np.unpackbits(entry['masks'][rows].numpy(), axis=-1).view(bool))
        return InstanceData(
            masks=masks.flatten(0, 1),
            iou_scores=entry['iou_scores'][rows].flatten(),
            stability_scores=entry['stability_scores'][rows].flatten(),
        )

    @torch.no_grad()
    def _decode(self, embeddings: list[Tensor], prompts: Tensor) -> list[Entry]:
        device, entries = embeddings[0].device, []
        network = self.get_network(device)
        is_point = (prompts[:, :2] == prompts[:, 2:]).all(1)
        for group, num_coordinates in ((prompts[is_point], 2), (prompts[~is_point], 4)):
            for batch in group.split(_PROMPT_BATCH_SIZES[device.type]) if len(group) else ():
                coordinates = batch[:, :num_coordinates].float().to(device)
                with torch.autocast(device.type, enabled=False):
                    masks, iou_scores = decode_masks(network, embeddings, coordinates)
                logits = masks.cpu().numpy()
                inner_area, outer_area = (
                    np.count_nonzero(logits > offset, axis=(2, 3))
                    for offset in (_STABILITY_OFFSET, -_STABILITY_OFFSET)
                )
                entries.append(
                    {
                        'prompts': batch.short(),
                        'masks': torch.from_numpy(np.packbits(logits > 0, axis=-1)),
                        'iou_scores': iou_scores.cpu(),
                        'stability_scores': torch.tensor(inner_area / outer_area.clip(1)).float(),
                    }
                )
        return entries
