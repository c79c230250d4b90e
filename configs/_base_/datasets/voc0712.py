# VOC2007 and VOC2012 trainval -> VOC2007 test.
_base_ = ['voc07_trainval.py']

train_dataloader = dict(
    dataset=dict(
        ann_file=['VOC2007/ImageSets/Main/trainval.txt', 'VOC2012/ImageSets/Main/trainval.txt']
    )
)
