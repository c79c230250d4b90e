"""The one detector. A method is a choice of its components."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from mmengine.dataset import pseudo_collate
from torch import Tensor, nn

from ...ops.bboxes import project_bboxes
from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction, ScoredProposals
from ...utils.hardware import check_precision, mixed_precision, uses_bfloat16, uses_int8
from ...utils.migration import migrate_model_cfg, rename_state_dict_keys
from ..backbones.frozen import FrozenBackbone, get_last_feature_map
from ..batching import map_batched
from ..data_preprocessors import ViewPreprocessor
from ..task_modules.selection import add_top_instances, filter_by_tags, suppress_nested_bboxes
from ..task_modules.teacher import Teacher
from ..task_modules.trusted_instances import convert_trusted_instances
from .calibration import Calibration
from .compatibility import check_components

Config = dict[str, Any]
Candidates = tuple[ScoredProposals, ImagePrediction | None]
HEAD_NAMES = ('tag_head', 'map_head', 'roi_head')
_MAX_KEPT_HEATMAPS = 3
_MIN_KNOWN_TAG_SCORE = 0.05


@MODELS.register_module()
class WeakDetector(BaseDetector):
    """A backbone, heads that learn from tags, and a postprocessor that selects the boxes.

    Args:
        backbone: Any registered backbone.
        postprocessor: Turns the heads' predictions into detections.
        tag_head: An image head whose output no other component reads.
        map_head: An image head whose heatmaps the other components read.
        roi_head: An instance head.
        pseudo_labeler: Turns the heatmaps into training instances for ``roi_head``.
        neck: Any registered neck. Its last output is used.
        freeze_backbone: Do not train the backbone, which lets its features be cached.
        precision: 'float32', 'bfloat16', or 'auto' for bfloat16 on a device that has it. On other
            x86 processors, 'auto' runs a frozen DINOv2's linear layers in int8.
        train_cfg: Passed on as each head's ``train_cfg``.
        test_cfg: Passed on as each head's ``test_cfg``. Its ``score_thr``, ``max_per_img`` and
            ``nms.iou_threshold``, at the top level or below ``rcnn``, override the postprocessor's.
        data_preprocessor: Settings of ``ViewPreprocessor``.
    """

    def __init__(
        self,
        backbone: Config,
        postprocessor: Config,
        tag_head: Config | None = None,
        map_head: Config | None = None,
        roi_head: Config | None = None,
        pseudo_labeler: Config | None = None,
        neck: Config | None = None,
        freeze_backbone: bool = False,
        precision: str = 'auto',
        train_cfg: Config | None = None,
        test_cfg: Config | None = None,
        data_preprocessor: Config | None = None,
        init_cfg: Config | None = None,
    ) -> None:
        network = MODELS.build(backbone)
        statistics = {
            key: getattr(network, key) for key in ('mean', 'std') if hasattr(network, key)
        }
        self._explicit_preprocessing = dict(data_preprocessor or {})
        preprocessor = {'type': 'ViewPreprocessor', **statistics, **self._explicit_preprocessing}
        super().__init__(preprocessor, init_cfg)
        self.precision, self.freeze_backbone = check_precision(precision), freeze_backbone
        self.train_cfg, self.test_cfg = ConfigDict(train_cfg or {}), ConfigDict(test_cfg or {})
        self.backbone = network.requires_grad_(False) if freeze_backbone else network
        self.neck = MODELS.build(neck) if neck else None
        settings = {
            'tag_head': tag_head,
            'map_head': map_head,
            'roi_head': roi_head,
            'pseudo_labeler': pseudo_labeler,
            'postprocessor': {**postprocessor, **_get_nms_overrides(self.test_cfg)},
        }
        components: dict[str, Any] = {
            name: MODELS.build(cfg) if cfg else None
            for name, cfg in migrate_model_cfg(settings).items()
        }
        check_components(components)
        self.tag_head, self.map_head, self.roi_head = (components[name] for name in HEAD_NAMES)
        self.pseudo_labeler = components['pseudo_labeler']
        self.postprocessor = components['postprocessor']
        self.trained_heads = [name for name in HEAD_NAMES if components[name]]
        for name in self.trained_heads:
            components[name].train_cfg, components[name].test_cfg = self.train_cfg, self.test_cfg
        self.num_classes: int = components[self.trained_heads[0]].num_classes
        self.calibration = Calibration(self.num_classes)
        self.teacher: Teacher | None = None
        self._frozen: tuple[object, FrozenBackbone] | None = None

    def set_trained_heads(self, names: Sequence[str]) -> None:
        """Select the heads whose losses count. ``StageHook`` calls this."""
        if 'map_head' in (*self.trained_heads, *names) and self.pseudo_labeler:
            self.pseudo_labeler.clear_memo()
        self.trained_heads = list(names)

    def start_self_training(self) -> Teacher:
        """Take the pseudo instances from a copy of the current instance head from now on."""
        self.teacher = Teacher(self.roi_head)
        self.pseudo_labeler.clear_memo()
        return self.teacher

    def _split_backbone(self) -> tuple[nn.Module | None, nn.Module]:
        """Return the backbone's frozen, cacheable prefix, if it has one, and the remainder."""
        if self.freeze_backbone:
            return self.backbone, nn.Identity()
        split = getattr(self.backbone, 'split_frozen_prefix', lambda: None)
        return split() or (None, self.backbone)

    def get_frozen_backbone(self) -> FrozenBackbone | None:
        """Return the optimized frozen prefix, rebuilt if its weights have changed or moved."""
        prefix = self._split_backbone()[0]
        if prefix is None:
            return None
        device = self.data_preprocessor.mean.device
        modes = uses_bfloat16(self.precision, device), uses_int8(self.precision, device)
        state = modes, [(weight.data_ptr(), weight._version) for weight in prefix.parameters()]
        if self._frozen is None or self._frozen[0] != state:
            self._frozen = state, FrozenBackbone(prefix, *modes)
        return self._frozen[1]

    def extract_feat(
        self, batch_inputs: Sequence[Tensor], inputs_are_features: bool = False
    ) -> list[Tensor]:
        """Return V×C×h×w features for each V×3×H×W input, or each cached output of the prefix."""
        feats, remainder = list(batch_inputs), self._split_backbone()[1]
        if not inputs_are_features and (frozen := self.get_frozen_backbone()):
            feats = map_batched(frozen, feats)
        if not uses_bfloat16(self.precision, feats[0].device):
            feats = [maps.float() for maps in feats]
        if self.has_fixed_features:
            return feats
        return map_batched(lambda batch: self._forward_neck(remainder(batch)), feats)

    def _forward_neck(self, outputs: Tensor | tuple[Tensor, ...]) -> Tensor:
        outputs = (outputs,) if isinstance(outputs, Tensor) else outputs
        # A frozen backbone gives only its last feature map.
        return get_last_feature_map(self.neck(outputs) if self.neck else outputs)

    def build_bags(self, inputs: Sequence[Tensor], samples: Sequence[DetDataSample]) -> list[Bag]:
        """Extract the features of a preprocessed batch."""
        with mixed_precision(self.precision, inputs[0].device):
            feats = self.extract_feat(inputs, samples[0].inputs_are_features)
        return [Bag(*pair) for pair in zip(feats, samples, strict=True)]

    def build_single_bag(self, packed: dict[str, Any]) -> Bag:
        """Preprocess one output of a pipeline, and extract its features."""
        batch = self.data_preprocessor(pseudo_collate([packed]))
        return self.build_bags(batch['inputs'], batch['data_samples'])[0]

    def loss(
        self, batch_inputs: Sequence[Tensor], batch_data_samples: Sequence[DetDataSample]
    ) -> dict[str, Tensor]:
        bags, losses = self.build_bags(batch_inputs, batch_data_samples), {}
        if 'roi_head' in self.trained_heads:
            for bag in bags:
                self.add_pseudo_instances(bag)
            # Older torch would reuse the weights that autocast converted without gradients.
            torch.clear_autocast_cache()
        with mixed_precision(self.precision, batch_inputs[0].device):
            for name in self.trained_heads:
                for key, value in getattr(self, name).loss(bags).items():
                    losses[f'{name}.{key}' if key in losses else key] = value
        return losses

    @property
    def has_fixed_features(self) -> bool:
        """Whether training leaves an image's features unchanged."""
        return self.freeze_backbone and not self.neck

    @property
    def has_fixed_heatmaps(self) -> bool:
        """Whether an image's heatmaps stay the same during the current stage."""
        return self.has_fixed_features and 'map_head' not in self.trained_heads

    @torch.no_grad()
    def add_pseudo_instances(self, bag: Bag) -> None:
        """Set ``bag.pseudo_instances`` from its trusted boxes, or else from the pseudo labeler."""
        if bag.trusted_instances is not None:
            bag.pseudo_instances = convert_trusted_instances(bag)
        elif self.pseudo_labeler:
            memoize = self.has_fixed_heatmaps and bag.sample.inputs_are_features
            bag.pseudo_instances = self.pseudo_labeler.get_instances(
                bag, self.predict_image, memoize, self.teacher.detect if self.teacher else None
            )

    def predict_image(self, bag: Bag) -> ImagePrediction:
        """Return the map head's prediction."""
        with mixed_precision(self.precision, bag.features.device):
            return self.map_head.predict(bag)

    def predict_candidates(self, bag: Bag) -> Candidates:
        """Return an image's scored boxes before NMS, and the image head's prediction.

        If the sample has ``known_tags``, all other classes score zero from the image head on.
        """
        factors = self.calibration.get_score_factors()
        known_tags = bag.sample.get('known_tags')
        if known_tags is not None:
            factors = torch.zeros_like(factors)
            factors[known_tags] = 1
        uses_roi_head = self.roi_head and not self.calibration.is_roi_head_untrained
        image_head: Any = self.map_head or (None if uses_roi_head else self.tag_head)
        with mixed_precision(self.precision, bag.features.device):
            image = image_head.predict(bag) if image_head else None
            if image and known_tags is not None:
                image.tag_scores = image.tag_scores.clamp(min=_MIN_KNOWN_TAG_SCORE) * factors
            if uses_roi_head or image is None:
                candidates = self.roi_head.predict(bag, image)
            else:
                if 'proposal_scores' in self.postprocessor.requires and len(bag.proposals):
                    image.proposal_scores = image_head.predict_proposal_scores(bag)
                candidates = self.postprocessor.get_candidates(bag, image)
        return replace(candidates, scores=candidates.scores * factors), image

    def postprocess(
        self, bag: Bag, candidates: ScoredProposals, image: ImagePrediction | None
    ) -> DetDataSample:
        """Add the predictions that ``docs/extending.md`` lists to ``bag.sample``."""
        sample = bag.sample
        detections, sample.top_instances = self.postprocessor(candidates)
        sample.tag_scores = candidates.tag_scores
        if (known_tags := sample.get('known_tags')) is not None:
            detections = add_top_instances(detections, sample.top_instances)
            detections = filter_by_tags(detections.cpu(), known_tags)
            if self.pseudo_labeler and image and len(detections):
                detections = self.pseudo_labeler.refine_detections(bag, image, detections)
            else:
                detections = suppress_nested_bboxes(detections)
        sample.pred_instances = detections
        if image and image.heatmaps is not None:
            sample.heatmap_labels = [*dict.fromkeys(detections.labels.tolist())][
                :_MAX_KEPT_HEATMAPS
            ]
            sample.heatmaps = image.heatmaps[sample.heatmap_labels]
        return sample

    def predict(
        self,
        batch_inputs: Sequence[Tensor],
        batch_data_samples: Sequence[DetDataSample],
        rescale: bool = True,
    ) -> list[DetDataSample]:
        for bag in self.build_bags(batch_inputs, batch_data_samples):
            sample = self.postprocess(bag, *self.predict_candidates(bag))
            for instances in () if rescale else (sample.pred_instances, sample.top_instances):
                instances.bboxes = project_bboxes(instances.bboxes, sample.homography_matrix[0])
        return list(batch_data_samples)

    def _forward(
        self, batch_inputs: Sequence[Tensor], batch_data_samples: Any = None
    ) -> tuple[Tensor, ...]:
        """Return the outputs of each head's ``forward``, for one image after another.

        The instance head gets the first view, with its proposals or else one box around it.
        """
        outputs = []
        for index, views in enumerate(batch_inputs):
            sample = batch_data_samples[index] if batch_data_samples else DetDataSample()
            if sample.get('inputs_are_features'):
                [feats] = self.extract_feat([views], inputs_are_features=True)
            else:  # The registered backbone, because profilers do not see its optimized copy.
                feats = self._forward_neck(self.backbone(views.reshape(-1, *views.shape[-3:])))
            outputs += [head(feats.float()) for head in (self.tag_head, self.map_head) if head]
            if self.roi_head:
                rois = torch.tensor([[0.0, 0, *map(int, feats.shape[:1:-1])]], device=feats.device)
                if 'proposals' in sample:
                    rois = Bag(feats, sample).proposals
                outputs += self.roi_head(feats[0].float(), rois)
        return tuple(outputs)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        """Complete a state dict from format 1, from another detector, or without its backbone."""
        own_state = self.state_dict(prefix=prefix)
        rename_state_dict_keys(state_dict, prefix, set(own_state))
        head_prefixes = tuple(f'{prefix}{name}.' for name in HEAD_NAMES)
        has_heads = any(key.startswith(head_prefixes) for key in own_state.keys() & state_dict)
        backbone_prefix = f'{prefix}backbone.'
        has_backbone = any(key.startswith(backbone_prefix) for key in state_dict)
        if has_heads and not has_backbone and self.can_restore_backbone:
            self.backbone.init_weights()
            state_dict.update(self.backbone.state_dict(prefix=backbone_prefix))
        if f'{prefix}calibration.score_thresholds' not in state_dict:
            if has_heads and isinstance(self.data_preprocessor, ViewPreprocessor):
                # Format 1 used ImageNet's statistics with every backbone, unless a config set them.
                defaults = MODELS.build(
                    {'type': 'ViewPreprocessor', **self._explicit_preprocessing}
                )
                own_state.update(defaults.state_dict(prefix=f'{prefix}data_preprocessor.'))
            for key, _ in self.named_buffers(prefix[:-1]):
                if key in own_state and not key.startswith(backbone_prefix):
                    state_dict.setdefault(key, own_state[key])
        if self.pseudo_labeler:
            self.pseudo_labeler.clear_memo()
        super()._load_from_state_dict(state_dict, prefix, *args)

    @property
    def can_restore_backbone(self) -> bool:
        """Whether the backbone's weights are the pretrained ones, so that a file may omit them."""
        return self.freeze_backbone and bool(getattr(self.backbone, 'pretrained', False))


def _get_nms_overrides(test_cfg: Config) -> Config:
    """Translate mmdet's ``test_cfg`` to arguments of ``RegionNMS``."""
    settings = {**test_cfg, **(test_cfg.get('rcnn') or {})}
    overrides = {key: settings[key] for key in ('score_thr', 'max_per_img') if key in settings}
    if 'iou_threshold' in settings.get('nms', {}):
        overrides['iou_thr'] = settings['nms']['iou_threshold']
    return overrides
