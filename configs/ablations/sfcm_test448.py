# Test sfcm_vgg16_voc's checkpoint at a long side of 448.
_base_ = ['../sfcm_vgg16_voc.py']

test_pipeline = _base_.test_pipeline
test_pipeline[2]['long_side'] = 448
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
