# CAM on the cached features of the frozen SFCM config.
_base_ = ['sfcm_vgg16_voc_frozen.py']

model = dict(map_head=dict(kernel_size=None), postprocessor=dict(branches=['heat_maps']))

test_pipeline = [step for step in _base_.test_pipeline if step['type'] != 'GenerateProposals']
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
