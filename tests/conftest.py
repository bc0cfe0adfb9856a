import signal

import pytest
from hypothesis import settings

from dirinet.core.kernels import Kernel

# Tests are mostly small, and are meant for the compiled kernels.
Kernel.allowance = 0

# Seeded, and with no deadline, since a first call may compile.
settings.register_profile("dirinet", derandomize=True, deadline=None, database=None)
settings.load_profile("dirinet")


@pytest.fixture
def ctrl_c():
    """SIGINT raises KeyboardInterrupt, as in a terminal. A shell starts background jobs with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command line in a scratch folder. Gives the exit status, standard output and standard error."""
    from dirinet.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """A file's tests stay in one process. So do the comparisons, whose shared models compile slowly."""
    from xdist.scheduler import LoadFileScheduling

    class ByFile(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return "comparison" if nodeid.startswith("tests/comparison/") else super()._split_scope(nodeid)

    return ByFile(config, log)
