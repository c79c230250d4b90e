"""A small detector of each method, and its inputs."""

from helpers import build_tiny_config, generate_bboxes, pack_batch
from mmdet.registry import MODELS
from scenes import scene

METHODS = [
    'sfcm_vgg16_voc',
    'fewer_is_more_vgg16_voc_phase2',
    'fewer_is_more_dinov2s_voc',
    'wsddn_vgg16_voc',
    'oicr_dinov2s_voc',
    'pcl_dinov2s_voc',
    'mist_dinov2s_voc',
    'map_refine_dinov2s_voc',
]


def build_model(name, **changes):
    return MODELS.build({**build_tiny_config(name, '').model, **changes})


def make_batch(tags=(0, 2), num_proposals=9, **fields):
    return pack_batch(scene(0, 48, 64)[0], tags, generate_bboxes(num_proposals, 48, 64), **fields)


def compute_losses(model, batch):
    return model(**model.data_preprocessor(batch), mode='loss')
