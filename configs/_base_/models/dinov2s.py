# Frozen DINOv2-S. Configs that share these lines and a long side of 504 share cached features.
model = dict(
    type='WeakDetector',
    backbone=dict(
        type='TimmTrunk', model_name='vit_small_patch14_reg4_dinov2.lvd142m', dynamic_img_size=True
    ),
    freeze_backbone=True,
)
