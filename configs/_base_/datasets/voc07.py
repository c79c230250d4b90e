# VOC2007, train -> val. A method's config adds the pipelines and the batch size.
# LoadAnnotations in a training pipeline is for mmdet's analysis tools: training is given no boxes.
train_dataloader = dict(
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=True),
    worker_init_fn=dict(type='keep_torch_worker_seed'),
    dataset=dict(
        type='VOCTagDataset',
        data_root='data/VOCdevkit/',
        ann_file='VOC2007/ImageSets/Main/train.txt',
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='VOCTagDataset',
        data_root='data/VOCdevkit/',
        ann_file='VOC2007/ImageSets/Main/val.txt',
        test_mode=True,
    ),
)
test_dataloader = val_dataloader

val_evaluator = [
    dict(type='VOCMetric', eval_mode='11points'),
    dict(type='CorLocMetric'),
    dict(type='TagMetric'),
    dict(type='VOCMetric', eval_mode='11points', iou_thrs=0.75, prefix='pascal_voc_iou75'),
]
test_evaluator = val_evaluator
