"""Takes a promoted change back out of a team's files, with the text of a pull request."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from kubetrial.delivery.promotion import connected_to
from kubetrial.delivery.repository.proposal import Proposal, propose
from kubetrial.delivery.repository.releases import as_installed
from kubetrial.delivery.repository.workspace import FileChange, read_bytes
from kubetrial.delivery.verification.result import Verification
from kubetrial.delivery.writing import Written
from kubetrial.errors import InputError
from kubetrial.experiments.request import find
from kubetrial.report import as_markdown
from kubetrial.report.changes import Change
from kubetrial.store import Database
from kubetrial.store.deliveries import Deliveries, DeliveryRecord, WrittenFile


class _EditedSince(Exception):
    """Somebody has changed the very lines that were written, or the file is not there."""


def promoted(name: str, namespace: str | None, context: str | None, local: bool) -> DeliveryRecord:
    database = Database()
    experiment = find(database, name, namespace=namespace, context=context, local=local)
    delivery = Deliveries(database).get(experiment.identity)
    if delivery is None:
        raise InputError(
            f"{name} has not been promoted from the store {database}, so there is nothing to "
            "revert; to write the baseline's settings, name its trial with --trial"
        )
    return delivery


def revert(
    delivery: DeliveryRecord,
    folder: Path,
    show: Callable[[Written], None],
    *,
    values: Sequence[Path] = (),
    chart: Path | None = None,
) -> Written:
    """Put back the very bytes that `--write` replaced, and keep every other edit since.

    That needs no cluster, which may be in trouble. Where those lines have been edited, or the
    change was never written to this folder, the old values are written as any others are.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give --write the one with your manifests")
    try:
        proposal = _restoring(delivery.files, folder.resolve())
    except _EditedSince as error:
        if not delivery.pairs:
            raise InputError(f"{error}; put the old values back by hand") from None
        backwards = [(after, before) for before, after in delivery.pairs]
        with connected_to(delivery.name, delivery.cluster, delivery.context) as api:
            installed = partial(as_installed, api)
            proposal = propose(backwards, folder, values=values, chart=chart, installed=installed)
    written = Written(proposal.names, _pull_request(delivery, proposal))
    show(written)
    proposal.write()
    return written


def _restoring(files: Sequence[WrittenFile], folder: Path) -> Proposal:
    if not files:
        raise _EditedSince("no files were written")
    changes = []
    for file in files:
        path = folder / file.name
        current = read_bytes(path)
        restored = _restored(file, current)
        if restored != current:
            changes.append(FileChange(path, current, restored))
    return Proposal(folder, changes)


def _restored(file: WrittenFile, current: bytes | None) -> bytes | None:
    before, after = None if file.before is None else file.before.encode(), file.after.encode()
    if current in (before, after):
        return before
    if current is None or before is None:
        raise _EditedSince(f"{file.name} is missing, or has been edited since it was written")
    try:
        return undo_edit(before, after, current)
    except ValueError:
        raise _EditedSince(f"the lines of {file.name} that were written have been edited") from None


def undo_edit(before: bytes, after: bytes, current: bytes) -> bytes:
    """`current`, without the edit that made `after` of `before`. A clash is a `ValueError`."""
    old, written, lines = (text.splitlines(keepends=True) for text in (before, after, current))
    place: dict[int, int] = {}  # where each written line is now, if it is still there
    for block in SequenceMatcher(None, written, lines, autojunk=False).get_matching_blocks():
        place |= {block.a + offset: block.b + offset for offset in range(block.size)}
    place[-1] = -1
    hunks = SequenceMatcher(None, written, old, autojunk=False).get_opcodes()
    for action, start, end, old_start, old_end in reversed(hunks):
        if action == "equal":
            continue
        # Lines that were removed go back after the line that came before them.
        needed = range(start, end) or [start - 1]
        if any(number not in place for number in needed):
            raise ValueError("a written line has changed")
        first = place[start] if end > start else place[start - 1] + 1
        if lines[first : first + end - start] != written[start:end]:
            raise ValueError("lines were added among the written ones")
        if not old[old_start:old_end] and _has_new_child(lines, first + end - start, place):
            raise ValueError("a line was added to a block that was written")
        lines[first : first + end - start] = old[old_start:old_end]
    return b"".join(lines)


def _has_new_child(lines: Sequence[bytes], following: int, place: dict[int, int]) -> bool:
    """Whether somebody's own indented line follows, which may belong to the block being removed."""
    is_theirs = following < len(lines) and following not in place.values()
    return is_theirs and lines[following].startswith(b" ")


def _pull_request(delivery: DeliveryRecord, proposal: Proposal) -> str:
    verdict = Verification(delivery, delivery.standing.state).verdict
    backwards = Change([(after, before) for before, after in delivery.pairs])
    verdict = replace(verdict, change=backwards, gaps=())
    if delivery.standing.checked_at is None:
        verdict = replace(verdict, summary="`kubetrial verify` has not looked at this change.")
    origin = (
        f"This takes back trial {delivery.trial} of kubetrial experiment {delivery.name}, which "
        f"was promoted on {delivery.promoted_at:%F}."
    )
    blocks = [f"# {as_markdown([[f'Revert the tuning of {delivery.name}']])}"]
    blocks += [verdict.as_markdown().strip(), as_markdown([[origin]])]
    blocks.append("\n".join(f"- {as_markdown([[name]])}" for name in proposal.names))
    return "\n\n".join(filter(None, blocks)) + "\n"
