"""Reading usage under cgroup v2, on Debian's kernel in QEMU. The test cluster's node has v1."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from kubetrial.kube.usage import cgroup
from tests.conftest import TOOLS

pytestmark = [pytest.mark.long, pytest.mark.alone]

KERNEL = TOOLS / "kernel/vmlinuz"
_INITRAMFS = """
mkdir bin dev mnt proc sys
cp "$(command -v busybox)" bin/busybox
for applet in $(busybox --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done
cp /usr/bin/unshare .
cp --parents $(ldd unshare | grep -o '/[^ ]*') .
find . | cpio --quiet --create --format=newc >../initramfs
"""


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """The two samples of each load in `known_loads.sh`, by its name."""
    if not (KERNEL.exists() and shutil.which("qemu-system-x86_64")):
        pytest.skip("run tools/provision.sh kernel")
    root = tmp_path_factory.mktemp("machine") / "root"
    root.mkdir()
    shutil.copy(Path(__file__).with_name("known_loads.sh"), root / "init")
    (root / "counters.sh").write_text(cgroup.SCRIPT)
    subprocess.run(["sh", "-ec", _INITRAMFS], cwd=root, check=True)
    machine = ["qemu-system-x86_64", "-m", "1G", "-nographic", "-no-reboot", "-nic", "none"]
    boot = ["-kernel", KERNEL, "-initrd", root.with_name("initramfs")]
    console = subprocess.check_output(
        [*machine, *boot, "-append", "console=ttyS0 loglevel=0 panic=-1"],
        stdin=subprocess.DEVNULL,
        text=True,
    )
    _, *parts = re.split(r"== (\S+)\n", console)
    found = {}
    for name, output in zip(parts[::2], parts[1::2], strict=True):
        answers = output.split(f"\n{cgroup.END}\n")[:-1]
        found[name] = [
            cgroup.parse(answer.splitlines(), time, from_inside=True)
            for time, answer in enumerate(answers)
        ]
    return found


def usage(samples):
    return cgroup.summarize(samples, 0, 1)


@pytest.mark.parametrize(
    ("load", "mib"), [("idle", 0), ("spike", 200), ("files-in-memory", 60), ("privileged", 80)]
)
def test_peak_memory_is_that_of_the_load(samples, load, mib):
    reading = usage(samples[load])

    assert mib <= reading.peak_memory_mib <= mib + 5
    assert not reading.peak_is_sampled


def test_a_busy_loop_uses_its_limit_and_is_throttled(samples):
    busy, idle = usage(samples["throttled"]), usage(samples["idle"])

    assert busy.cpu_millicores == pytest.approx(300, rel=0.1)
    assert busy.throttled_share > 0.9
    assert idle.cpu_millicores < 15
    assert idle.throttled_share == 0


def test_a_process_that_is_killed_for_memory_is_counted(samples):
    assert [samples[load][-1].oom_kills for load in ("killed", "spike")] == [1, 0]
