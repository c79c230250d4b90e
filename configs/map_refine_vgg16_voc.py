# MapRefine on the features of the frozen SFCM config: what the method gives without DINOv2.
_base_ = ['map_refine_dinov2s_voc.py']

model = dict(
    backbone=dict(_delete_=True, type='VGG16Trunk'),
    map_head=dict(in_channels=512),
    roi_head=dict(extractor=dict(in_channels=512)),
)

train_pipeline, pipeline = _base_.train_pipeline, _base_.pipeline
train_pipeline[1].update(long_side=320, stride=16)
pipeline[1].update(long_side=320, stride=16)
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=pipeline))
test_dataloader = val_dataloader
