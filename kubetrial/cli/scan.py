"""The command that finds which workloads are worth tuning."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from kubetrial.cli.options import Context, Json
from kubetrial.cli.output import print_json, print_table, say, warn, write_whole
from kubetrial.workloads.scan.options import ScanOptions

_CURRENT_NAMESPACE = ScanOptions()


def scan(
    *,
    options: Annotated[ScanOptions, Parameter(name="*")] = _CURRENT_NAMESPACE,
    context: Context = None,
    output: Annotated[
        Path | None,
        Parameter(
            name=("--output", "-o"),
            help="The HTML page. By default kubetrial-scan.html, or none with --json.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Rank workloads by what they could save, and flag those at risk. It changes nothing."""
    from kubetrial.experiments.fleet.commands import with_checked_commands
    from kubetrial.kube.client.api import connected
    from kubetrial.kube.client.kubeconfig import Kubeconfig
    from kubetrial.workloads.scan import page
    from kubetrial.workloads.scan.run import scan_cluster

    with connected(Kubeconfig.load(context)) as api:
        found = scan_cluster(api, options)
    found = with_checked_commands(found, context)
    if json:
        print_json([row.to_object() for row in found.rows])
    elif found.rows:
        print_table(page.as_table(found))
        for row in found.rows:
            if row.needs:
                say(f"{row.ref.kind.lower()}/{row.ref.name}: {row.needs}.")
    for warning in found.warnings:
        warn(warning)
    if not found.rows:
        return say("No workloads found. Check -n and -l, or scan every namespace with -A.")
    say(f"{found.headline}\n{found.basis}")
    if json and not output:
        return None
    output = output or Path("kubetrial-scan.html")
    write_whole(output, page.as_html(found))
    return say(f"Wrote {output}.")
