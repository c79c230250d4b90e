# Table 4 of Fewer is More: m = 10 alone. Test the frozen config's checkpoint with it.
_base_ = ['../fewer_is_more_vgg16_voc_frozen.py']

test_pipeline = _base_.test_pipeline
test_pipeline[3]['m'] = 10
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
