from unittest import mock

from mmengine import Config
from mmengine.runner import Runner

from wsod_plugin.engine import WSODRunner


def test_each_config_keeps_its_own_text_while_a_checkpoint_is_saved():
    runner, texts = WSODRunner.__new__(WSODRunner), []
    runner.cfg = Config({'seed': 1})

    def record_texts(*_args):
        texts.extend(cfg.pretty_text.strip() for cfg in (runner.cfg, Config({'seed': 2})))

    with mock.patch.object(Runner, 'save_checkpoint', record_texts):
        runner.save_checkpoint()
    assert texts == ['seed = 1', 'seed = 2']
