"""Takes production's data into the hub's store, once a run and by reading only.

It passes through this process on its way, and is never written to this machine's disk.
"""

import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from kubetrial.errors import InfrastructureFault, InputError
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.streams import CommandFailed, CommandStream
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.labels import SANDBOX
from kubetrial.kube.namespace_policy import fitted
from kubetrial.kube.status import pods, workloads
from kubetrial.redaction import remember
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.spec.reasons import Reason
from kubetrial.trials.cluster.changes.creator import Creator
from kubetrial.trials.cluster.copies import Member, labels
from kubetrial.trials.cluster.copies.network import host_names
from kubetrial.trials.cluster.sandbox import volumes
from kubetrial.trials.cluster.sandbox.clones import CloneSource
from kubetrial.trials.cluster.sandbox.plan import SandboxPlan
from kubetrial.trials.cluster.sandbox.seal import security_context, user_of
from kubetrial.trials.cluster.sandbox.settings import Login, PodSettings
from kubetrial.waiting import backoff

STORE, STORE_FOLDER = "store", "/store"
"""The hub's container that holds the data, and where."""
_TIMEOUT = 3600
_BLOCK = 2**20
_MOST_LOGINS = 5

# Each block follows a line with its size, as the stream has no way to say where it ends.
_RECEIVE = f"""
mkdir -p "{STORE_FOLDER}/$TOKEN"; cd "{STORE_FOLDER}/$TOKEN"
while read -r size && [ "$size" != 0 ]; do
  dd bs="$size" count=1 iflag=fullblock 2>/dev/null
done >"$0.part"
[ "$size" = 0 ] && mv "$0.part" "$0"
"""
# Logins come on standard input, as an audit log would keep them if they were in the command.
_READ_ARGUMENTS = 'IFS= read -r arguments; eval "$arguments"; exec </dev/null\n'
_PRINT_USER = """
for status in /proc/[0-9]*/status; do
  while read -r key value _; do
    if [ "$key" = Name: ]; then case " $PROGRAMS " in *" $value "*) ;; *) break ;; esac; fi
    if [ "$key" = Uid: ]; then echo "$value"; exit; fi
  done 2>/dev/null <"$status" || true
done
"""
_SIZE_OF_FILES = "du -sk /volume 2>/dev/null | awk '{ printf \"%.0f\", $1 * 1024 }'"
# Only root may read a file system's `lost+found`, and not every build of tar can exclude a name.
_ARCHIVE = """
cd /volume
if [ -r lost+found ] || [ ! -e lost+found ]; then exec tar -cf - .; fi
for entry in ./* ./.[!.]* ./..?*; do
  if [ -e "$entry" ] && [ "$entry" != ./lost+found ]; then set -- "$@" "$entry"; fi
done
[ $# != 0 ] || set -- --no-recursion .
exec tar -cf - "$@"
"""
_TRIES_FOR_FILES = 3  # tar fails if a file goes while it is at work


@dataclass
class Taken:
    """What has been taken from production."""

    size: int = 0
    users: dict[str, int] = field(default_factory=dict)
    """For each seed of a server, the user that the live server runs as."""


class _Source(NamedTuple):
    """Where one file of the store comes from."""

    file: str
    original: Ref
    run: Callable[[str], CommandStream]
    size_script: str
    dump_script: str
    tries: int
    way_forward: str


class DataTaker:
    """Fills the store. `creator` makes what goes with the trial, and `lasting` what stays."""

    def __init__(
        self,
        plan: SandboxPlan,
        cache: ClusterCache,
        store: Object,
        creator: Creator,
        lasting: Creator,
    ) -> None:
        self._plan, self._cache, self._api, self._store = plan, cache, cache.api, store
        self._creator, self._lasting = creator, lasting
        self._taken = Taken()

    def take(self) -> Taken:
        """Databases go first, so that every file that a row refers to is in the later volume."""
        with ExitStack() as readers:
            sources = {s.seed_file: self._server(s) for s in self._plan.servers.values()}
            for member, volume, claim in claims_to_read(self._plan):
                if volumes.seed_file(claim) not in sources:
                    reader = readers.enter_context(self._reader(member, volume, claim))
                    sources[volumes.seed_file(claim)] = self._files(reader, volume, claim)
            self._refuse_if_too_large({source: self._size(source) for source in sources.values()})
            for source in sources.values():
                self._cache.report(f"copying the data of {source.original}")
                self._copy(source)
        for snapshot in snapshots(self._plan):
            self._await_snapshot(Ref.of(self._lasting.create(snapshot)))
        return self._taken

    def _server(self, clone: CloneSource) -> _Source:
        server = clone.server
        assert server
        logins, without_jobs = self._logins(clone), bool(self._plan.sandbox.allow)

        def run(script: str) -> CommandStream:
            return run_in_server(self._api, clone, script, logins, without_jobs=without_jobs)

        way_forward = f"pass --stand-in {Ref.of(clone.service).name}=HOST to use another server"
        cloner = server.cloner
        source = _Source(clone.seed_file, clone.ref, run, cloner.size, cloner.dump, 1, way_forward)
        if user := self._ask(source, _PRINT_USER):
            self._taken.users[clone.seed_file] = int(user)
        return source

    def _logins(self, clone: CloneSource) -> list[Login]:
        """Those that the sandbox's pods, or the server's own, have for any of its names."""
        copies = self._plan.copies
        (member,) = (m for m in copies.members if self._plan.servers.get(m.ref) is clone)
        selector = member.copy["spec"]["selector"]["matchLabels"]
        own = {Ref.of(obj) for obj in copies.others if dig(obj, "spec", "selector") == selector}
        hosts = set()
        for original, copy in copies.names.items():
            if copy in own:
                hosts.update(host_names(original.name, original.namespace))
        settings: list[PodSettings] = [self._plan.settings(other) for other in copies.members]
        logins = [login for pod_settings in settings for login in pod_settings.logins(hosts)]
        return list(dict.fromkeys(logins))[:_MOST_LOGINS]

    def _files(self, reader: Object, volume: str, claim: Object) -> _Source:
        def run(script: str) -> CommandStream:
            return CommandStream(self._api, reader, "reader", ["sh", "-c", script], _TIMEOUT)

        way_forward = f"pass --empty-volume {volume} to start without those files"
        file, ref = volumes.seed_file(claim), Ref.of(claim)
        return _Source(file, ref, run, _SIZE_OF_FILES, _ARCHIVE, _TRIES_FOR_FILES, way_forward)

    @contextmanager
    def _reader(self, member: Member, volume: str, claim: Object) -> Iterator[Object]:
        """A pod of ours that mounts the claim read-only, so that any image's volume can be read."""
        manifest = reader_job(self._plan, member, volume, claim)
        if node := self._node_with(claim):  # most volumes can be attached to only one
            manifest["spec"]["template"]["spec"]["nodeName"] = node
        job = self._creator.create(manifest)

        def remaining() -> Waiting | None:
            for pod in self._cache.pods_of(job):
                if pods.is_ready(pod):
                    return None
                if obstacle := self._cache.why_pending(pod):
                    return obstacle
            if event := self._cache.last_warning(job, "FailedCreate"):
                return Waiting(
                    f"a pod to read {Ref.of(claim)}: {event['message']}", Reason.POD_NOT_CREATED, 20
                )
            return Waiting(f"a pod to read {Ref.of(claim)}", Reason.SANDBOX_FAILED)

        seconds = self._plan.surroundings.experiment.trial.ready_timeout
        self._cache.wait(remaining, seconds, Reason.SANDBOX_FAILED)
        yield next(filter(pods.is_ready, self._cache.pods_of(job)))
        self._api.delete(job)

    def _node_with(self, claim: Object) -> str | None:
        ref = Ref.of(claim)
        for pod in self._cache.all(workloads.pods_in(ref.namespace)):
            claims = (
                dig(v, "persistentVolumeClaim", "claimName") for v in pod["spec"].get("volumes", ())
            )
            if ref.name in claims and not pods.is_over(pod) and pod["spec"].get("nodeName"):
                return str(pod["spec"]["nodeName"])
        return None

    def _ask(self, source: _Source, script: str) -> str:
        try:
            with closing(source.run(script)) as stream:
                return stream.text().strip()
        except CommandFailed as error:
            raise _unreadable(source, error) from error

    def _size(self, source: _Source) -> int:
        answer = self._ask(source, source.size_script)
        return int(answer) if answer.isdecimal() else 0  # the copying is bounded too

    def _refuse_if_too_large(self, sizes: dict[_Source, int]) -> None:
        limit = self._plan.sandbox.data_limit
        if sum(sizes.values()) > limit:
            largest = max(sizes, key=sizes.__getitem__)
            raise InputError(
                f"the data to clone is over the limit of {limit / 2**20:.0f} MiB, and "
                f"{largest.original} alone has {sizes[largest] / 2**20:.0f} MiB; "
                f"{largest.way_forward}, or raise `sandbox.dataLimit` in the file from `init`"
            )

    def _copy(self, source: _Source) -> None:
        for tries_left in reversed(range(source.tries)):
            try:
                self._taken.size += self._stream(source)
                return
            except CommandFailed as error:
                if not tries_left:
                    raise _unreadable(source, error) from error

    def _stream(self, source: _Source) -> int:
        command, size = ["sh", "-ec", _RECEIVE, source.file], 0
        with (
            closing(CommandStream(self._api, self._store, STORE, command, _TIMEOUT)) as store,
            closing(source.run(source.dump_script)) as dump,
        ):
            for block in _blocks(dump.output()):
                size += len(block)
                self._refuse_if_too_large({source: self._taken.size + size})
                store.write(b"%d\n%b" % (len(block), block))
            store.write(b"0\n")
            try:
                store.text()
            except CommandFailed as error:
                message = f"the store cannot hold the data of {source.original}: {error}"
                raise InfrastructureFault(Reason.SANDBOX_FAILED, message) from error
        return size

    def _await_snapshot(self, ref: Ref) -> None:
        self._cache.report(f"waiting for {ref}")
        for _ in backoff(self._api.stop, _TIMEOUT):
            status = dig(self._api.get(ref), "status", default={})
            if status.get("readyToUse"):
                return
            if problem := dig(status, "error", "message"):
                raise InfrastructureFault(Reason.SANDBOX_FAILED, f"{ref} failed: {problem}")
        raise InfrastructureFault(Reason.SANDBOX_FAILED, f"{ref} is not ready after an hour")


def run_in_server(
    api: Api,
    clone: CloneSource,
    script: str,
    logins: list[Login],
    *,
    without_jobs: bool = False,
    timeout: float = _TIMEOUT,
) -> CommandStream:
    """Start one of a cloner's scripts in the live server's container."""
    server = clone.server
    assert server
    words = [*server.container.get("command", ()), *server.container.get("args", ())]
    variables = {
        "PORT": str(server.port),
        "COMMAND": " ".join(" ".join(words).split()),  # on one line
        "PROGRAMS": " ".join(server.cloner.programs),
        "WITHOUT_JOBS": "true" if without_jobs else "",
    }
    command = ["sh", "-ec", _READ_ARGUMENTS + script]
    stream = CommandStream(api, clone.pod, server.container["name"], command, timeout)
    stream.write(preamble(variables, logins).encode())
    return stream


def preamble(variables: dict[str, str], logins: list[Login]) -> str:
    """One line of shell that gives a cloner's script its variables and its arguments."""
    words = []
    for login in logins:
        if "\n" not in "".join(login):
            words += [login.user, remember(login.password), login.database]
    assignments = [f"{name}={value}" for name, value in variables.items()]
    return f"export {shlex.join(assignments)}; set -- {shlex.join(words)}\n"


def claims_to_read(plan: SandboxPlan) -> Iterator[tuple[Member, str, Object]]:
    """Each claim whose files are copied, with the member that has it and its volume's name."""
    for member in plan.copies.members:
        for source in plan.volumes[member.ref]:
            for claim in () if source.snapshot_class else source.claims:
                yield member, source.name, claim


def snapshots(plan: SandboxPlan) -> list[Object]:
    sources = (source for sources in plan.volumes.values() for source in sources)
    return [volumes.snapshot(plan.snapshot_name(s), s) for s in sources if s.snapshot_class]


def reader_job(plan: SandboxPlan, member: Member, volume: str, claim: Object) -> Object:
    original, ref = member.original["spec"]["template"]["spec"], Ref.of(claim)
    privileges = plan.surroundings.privileges(ref.namespace)
    container = {
        "name": "reader",
        "image": plan.sandbox.image,
        "command": ["sleep", str(2 * _TIMEOUT)],
        "resources": {
            "requests": {"cpu": "0", "memory": "16Mi"},
            "limits": {"cpu": "1", "memory": "128Mi"},
        },
        "securityContext": security_context(
            privileges, ["DAC_OVERRIDE"], user_of(original, volume)
        ),
        "volumeMounts": [{"name": "volume", "mountPath": "/volume", "readOnly": True}],
    }
    # With `fsGroup` or another SELinux label, the kubelet might change production's files.
    context = dict(original.get("securityContext") or {})
    groups = [*context.get("supplementalGroups", ()), *filter(None, [context.get("fsGroup")])]
    kept = {key: context[key] for key in ("runAsGroup", "seLinuxOptions") if key in context}
    spec = {
        key: original[key] for key in ("tolerations", "imagePullSecrets") if key in original
    } | {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
        "securityContext": kept | {"supplementalGroups": groups},
        "containers": [container],
        "volumes": [
            {"name": "volume", "persistentVolumeClaim": {"claimName": ref.name, "readOnly": True}}
        ],
    }
    metadata = {
        "labels": labels.OUT_OF_MESH_LABELS | {SANDBOX: "reader"},
        "annotations": labels.OUT_OF_MESH_ANNOTATIONS,
    }
    job = plan.object_for(ref) | {"apiVersion": "batch/v1", "kind": "Job"}
    job["spec"] = {"backoffLimit": 0, "template": {"metadata": metadata, "spec": spec}}
    return fitted(plan.surroundings.api, job)


def _blocks(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Fewer and larger pieces, as the store starts a process for each."""
    block = bytearray()
    for chunk in chunks:
        block += chunk
        if len(block) >= _BLOCK:
            yield bytes(block)
            block.clear()
    if block:
        yield bytes(block)


def _unreadable(source: _Source, error: CommandFailed) -> InputError:
    return InputError(
        f"cannot read the data of {source.original}: {error}\nTo go on, {source.way_forward}"
    )
