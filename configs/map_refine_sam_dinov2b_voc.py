# MapRefine with the segmenter, on DINOv2-B.
_base_ = ['map_refine_sam_dinov2s_voc.py']

model = dict(
    backbone=dict(model_name='vit_base_patch14_reg4_dinov2.lvd142m'),
    map_head=dict(in_channels=768),
    roi_head=dict(extractor=dict(in_channels=768)),
)
