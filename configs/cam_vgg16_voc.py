# CAM (Zhou et al. 2016): SFCM with average pooling, and without proposals.
_base_ = ['sfcm_vgg16_voc.py']

model = dict(map_head=dict(kernel_size=None), postprocessor=dict(branches=['heat_maps']))

test_pipeline = [step for step in _base_.test_pipeline if step['type'] != 'GenerateProposals']
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
