"""What a cloner is: a few shell scripts that copy one kind of server, with its data."""

import re
from dataclasses import dataclass

from kubetrial.spec.objects import Object


@dataclass(frozen=True)
class Cloner:
    """Copies one kind of server, using only the programs in that server's own image.

    The scripts are for any POSIX shell, and run with `set -e`. `$PORT` is the port of the server.

    `size` and `dump` run once a run in the live container, with its variables, and must only read.
    Their arguments are the logins that clients have in their URLs: a user, a password and a
    database for each. `$COMMAND` is the container's command. On failure they say why on standard
    error.

    `start` is the command of each trial's clone, in place of the original's, so that no setting for
    replication or backups comes along. It has the original's variables, ConfigMaps and Secrets, and
    runs as the user that the live server does. `$SEED` is the file that `dump` printed, and `$DATA`
    is an empty folder, which may be the only one that it can write to.
    """

    name: str
    """What an experiment file calls it."""
    images: str
    """A pattern for the last part of the names of its images."""
    programs: tuple[str, ...]
    """The names of the server's process, as in `/proc/PID/comm`."""
    port: int
    """The port that it usually has."""
    size: str
    """Prints about how many bytes the data has."""
    dump: str
    """Prints all that `start` needs. If `$WITHOUT_JOBS` is set, it leaves out what may be jobs."""
    start: str
    """Loads the seed, and becomes the server."""
    ready: str = ""
    """Succeeds once the clone has its data. With none, that is when it listens on `$PORT`."""
    holds_jobs: bool = False
    """Whether its data may be a queue's jobs, which a copy with a way out must not be given."""

    queued: str = ""
    """Prints about how many jobs are waiting. It runs as `size` does."""

    def recognizes(self, container: Object) -> bool:
        """Whether the container's image or command shows that it runs this server."""
        image = re.split("[:@]", container.get("image", "").rpartition("/")[2])[0]
        words = container.get("command") or container.get("args") or [""]
        program = words[0].rpartition("/")[2]
        return bool(re.fullmatch(self.images, image)) or program in self.programs
