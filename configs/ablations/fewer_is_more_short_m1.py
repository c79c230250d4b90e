# Table 4 of Fewer is More on real crops: m = 1 alone. Test the short config's checkpoint.
_base_ = ['../fewer_is_more_vgg16_voc_short.py']

test_pipeline = _base_.test_pipeline
test_pipeline[2]['m'] = 1
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
