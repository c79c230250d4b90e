# VOC2007, trainval -> test: the protocol of most papers.
_base_ = ['voc07.py']

train_dataloader = dict(dataset=dict(ann_file='VOC2007/ImageSets/Main/trainval.txt'))
val_dataloader = dict(dataset=dict(ann_file='VOC2007/ImageSets/Main/test.txt'))
test_dataloader = val_dataloader
