# MIST (Ren et al. 2020), without its DropBlock, on frozen DINOv2-S.
_base_ = ['oicr_dinov2s_voc.py']

model = dict(roi_head=dict(miner=dict(type='TopShareMiner'), with_reg=True))
