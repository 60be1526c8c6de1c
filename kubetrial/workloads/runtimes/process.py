"""What only a running container shows: the command, the variables and the files of its image.

A spec does not say what an image's `ENV` or a Secret behind `envFrom` sets. A variable that we
added would hide such a value, so none is added unless a live container was seen not to have it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

READ_VARIABLES = (
    r"HOSTNAME|[A-Z_]*(JAVA|JVM|CATALINA|HEAP)_[A-Z_]*(OPTS|OPTIONS|ARGS|FLAGS)|BP[IL]_JVM_[A-Z_]*"
    r"|NODE_OPTIONS|GOMEMLIMIT|GOMAXPROCS|NGINX_ENTRYPOINT_[A-Z_]*"
    r"|WEB_CONCURRENCY|[A-Z_]*WORKERS|GUNICORN_CMD_ARGS"
)
"""The variables that a runtime's module reads or adds. No other value leaves the container."""

END = "kubetrial-end"
SCRIPT = rf"""
read -r _
words() {{ tr '\n\0' ' \n' <"$1"; }}
variables() {{ words "$2" | sed -nE "/^({READ_VARIABLES})=/s/^/$1 /p"; }}
{{
  words /proc/1/cmdline | sed 's/^/word /'
  echo
  variables given /proc/$$/environ
  variables started /proc/1/environ
  [ -f gunicorn.conf.py ] && echo 'gunicorn #' && sed -n '/workers/s/^/gunicorn /p' gunicorn.conf.py
  echo
}} | sed '/^$/d'
echo {END}
"""
"""For `sh -c` in a container. Each line that it prints opens with a word for what it is."""


@dataclass(frozen=True)
class Process:
    """A container's first process, as a shell beside it sees it. Its values may be secrets."""

    command_line: Sequence[str] = field(default=(), repr=False)
    given: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables that the container was given, by its spec, its image or a Secret."""
    started_with: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Those of the process, to which an entrypoint may have added."""
    gunicorn_config: str | None = field(default=None, repr=False)
    """What `gunicorn.conf.py` in the working directory says of workers, if there is that file."""


def parse(lines: Iterable[str]) -> Process | None:
    """The script's answer, or None if the image lacks the tools that it needs."""
    said: dict[str, list[str]] = defaultdict(list)
    for line in lines:
        kind, _, content = line.partition(" ")
        said[kind].append(content)
    given = _variables(said["given"])
    if "HOSTNAME" not in given:  # every container has it, so no variable could be read
        return None
    config = "\n".join(said["gunicorn"]) if said["gunicorn"] else None
    return Process(said["word"], given, _variables(said["started"]), config)


def _variables(assignments: Iterable[str]) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition("=") for line in assignments)}
