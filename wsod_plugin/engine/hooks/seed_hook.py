"""Per-epoch random seeds."""

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.registry import FUNCTIONS
from mmengine.runner import Runner, set_random_seed


@HOOKS.register_module()
class EpochSeedHook(Hook):
    """Reseeds at each epoch, so that a resumed run samples what an uninterrupted one would."""

    priority = 'BELOW_NORMAL'  # After the hooks that consume random numbers only in some runs.

    def before_train_epoch(self, runner: Runner) -> None:
        set_random_seed(hash((runner.seed, runner.epoch, runner.rank)) % 2**32)


@FUNCTIONS.register_module()
def keep_torch_worker_seed(worker_id: int) -> None:
    """A ``worker_init_fn``. torch seeds workers by epoch; mmengine's would repeat one seed."""
