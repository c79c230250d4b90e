custom_imports = dict(imports=['wsod_plugin'])
default_scope = 'mmdet'
runner_type = 'WSODRunner'

default_hooks = dict(
    timer=dict(type='IterTimerHook'),
    logger=dict(type='LoggerHook', interval=100),
    param_scheduler=dict(type='ParamSchedulerHook'),
    checkpoint=dict(type='SafeCheckpointHook', interval=1, max_keep_ckpts=2),
    sampler_seed=dict(type='DistSamplerSeedHook'),
    # These are default hooks so that a config's own custom_hooks do not replace them.
    epoch_seed=dict(type='EpochSeedHook'),
    fill_cache=dict(type='FillCacheHook'),
    divergence=dict(type='DivergenceHook'),
    calibration=dict(type='CalibrationHook'),
    visualization=dict(type='HeatMapVisualizationHook'),
)
env_cfg = dict(
    cudnn_benchmark=False,
    mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0),
    dist_cfg=dict(backend='nccl', timeout=7200),  # gloo is used where there is no GPU.
)
visualizer = dict(type='WSODVisualizer', vis_backends=[dict(type='LocalVisBackend')])
log_processor = dict(type='LogProcessor', window_size=100, by_epoch=True)
log_level = 'INFO'
randomness = dict(seed=0)

val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
tta_model = dict(type='ProposalTTAModel')
load_from = None
resume = False
