"""Reads a scheduler file: JSON5 or YAML, in the layout of NativeLink's configuration.

Read `document.py` first, and then `variants.py`.
"""

from kubetrial.files.scheduler.document import (
    SchedulerFile,
    build_schedulers,
    is_scheduler_file,
    read_schedulers,
)
