"""Finding each class's concept before the map head trains."""

from collections import defaultdict
from itertools import islice

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...models.image_heads import PatchHead
from ...utils.parallel import image_map
from ..training_images import create_bag_builder, split_training_inds
from ..unwrap import unwrap_model


@HOOKS.register_module()
class ConceptHook(Hook):
    """Calls ``PatchHead.set_concept`` for each class, if the features are fixed.

    The concepts are not in checkpoints. A resumed run finds the same ones again.

    Args:
        max_images: The maximum number of positives per class, and of negatives. Images with trusted
            boxes are the first positives.
    """

    def __init__(self, max_images: int = 32) -> None:
        self.max_images, self._has_run = max_images, False

    def before_train_epoch(self, runner: Runner) -> None:
        detector = unwrap_model(runner)
        if self._has_run or not isinstance(getattr(detector, 'map_head', None), PatchHead):
            return
        if not (detector.has_fixed_features and 'map_head' in detector.trained_heads):
            return
        self._has_run = True
        if not (detector.map_head.concept_weight and (build_bag := create_bag_builder(runner))):
            return
        dataloader, image_tags, trusted_inds = runner.train_dataloader, {}, set()
        for index in split_training_inds(dataloader)[0]:
            info = dataloader.dataset.get_data_info(index)
            image_tags[index] = info['tags']
            if 'trusted_instances' in info:
                trusted_inds.add(index)
        class_inds = defaultdict(list)
        for index in sorted(image_tags, key=lambda index: index not in trusted_inds):
            for label in image_tags[index]:
                class_inds[label].append(index)

        def set_concept(label: int) -> None:
            negative_inds = (index for index, tags in image_tags.items() if label not in tags)
            positives, negatives = (
                list(map(build_bag, islice(inds, self.max_images)))
                for inds in (class_inds[label], negative_inds)
            )
            detector.map_head.set_concept(label, positives, negatives)

        image_map(set_concept, list(class_inds), 'Concepts')
