# Untrained.
_base_ = ['../pcl_vgg16_voc.py', '../_base_/protocols/voc07_trainval.py']

train_dataloader = dict(dataset=_base_.protocol.train_dataset)
val_dataloader = test_dataloader = dict(dataset=_base_.protocol.test_dataset)
val_evaluator = test_evaluator = _base_.protocol.evaluator
