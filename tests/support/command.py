"""The `kubetrial` command, run as a user would run it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "kubetrial"]


def kubetrial(*arguments, code=0, stdin=None, cwd=None, **environment):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin or "",
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
        check=False,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stdout + done.stderr
    return done


def trials(name, *options, **environment):
    return json.loads(kubetrial("trials", name, "--format", "json", *options, **environment).stdout)


def _heed_signals():
    """A shell's `&` and `nohup` leave these ignored, also for children."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Background:
    def __init__(self, arguments, environment, log):
        self._log = log
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | environment,
            start_new_session=True,
            preexec_fn=_heed_signals,
        )

    @property
    def output(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode()

    def signal(self, number):
        """Signal its process group, as a terminal does."""
        os.killpg(self.process.pid, number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def finish(self, *codes):
        assert self.process.wait(300) in (codes or (0,)), self.output
        assert "Traceback" not in self.output, self.output
        return self.output


@contextmanager
def background(*arguments, **environment):
    with tempfile.TemporaryFile("ab+") as log:
        running = Background(arguments, environment, log)
        try:
            yield running
        finally:
            running.kill()
            print(running.output)
