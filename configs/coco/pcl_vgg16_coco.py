# Untrained.
_base_ = ['../pcl_vgg16_voc.py', '../_base_/protocols/coco.py']

model = dict(roi_head=dict(num_classes=80))
train_dataloader = dict(dataset=_base_.protocol.train_dataset)
val_dataloader = test_dataloader = dict(dataset=_base_.protocol.test_dataset)
val_evaluator = test_evaluator = _base_.protocol.evaluator
