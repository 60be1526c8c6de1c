"""Arguments that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

File = Annotated[
    str, Parameter(allow_leading_hyphen=True, help="The file, or - for standard input.")
]
Name = Annotated[str, Parameter(help="The name in its file.")]
Strict = Annotated[bool, Parameter(help="Treat what could be repaired in the file as an error.")]
Json = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
Namespace = Annotated[
    str | None, Parameter(name=("--namespace", "-n"), help="The namespace, as for kubectl.")
]
Context = Annotated[str | None, Parameter(help="The kubeconfig context, as for kubectl.")]
Loads = Annotated[
    Path | None,
    Parameter(help="The file with each workload's load. By default kubetrial-loads.yaml, if any."),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Location:
    """The options that say where an experiment runs, or which stored one a name means."""

    namespace: Namespace = None
    context: Context = None
    local: Annotated[bool, Parameter(help="On this machine, as processes, with no cluster.")] = (
        False
    )


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of every command that starts an experiment."""

    budget: Annotated[int | None, Parameter(help="How many trials, in place of the file's.")] = None
    seed: Annotated[int | None, Parameter(help="The search's seed (default 0).")] = None
    confirm: Annotated[
        int | None,
        Parameter(help="How often the winner and the baseline run after the search (default 3)."),
    ] = None
    scheduler: Annotated[
        str | None, Parameter(help="A scheduler file, which places trials on workers.")
    ] = None
    new: Annotated[bool, Parameter(help="Start afresh, keeping the earlier results.")] = False
    allow_cluster_roles: Annotated[
        bool, Parameter(help="Agree to creating ClusterRoles and ClusterRoleBindings.")
    ] = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class HostingOptions:
    """The options of commands that apply a HostingDeployment."""

    target: Annotated[
        Literal["kubernetes", "sagemaker"] | None,
        Parameter(help="Where a HostingDeployment is served. It is remembered."),
    ] = None
    retry: Annotated[bool, Parameter(help="Try a HostingDeployment that has failed again.")] = False
    adopt: Annotated[
        bool, Parameter(help="Take over a HostingDeployment's endpoint that was made elsewhere.")
    ] = False
    delete_old_endpoints: Annotated[
        bool, Parameter(help="Delete a HostingDeployment's endpoints of earlier names and regions.")
    ] = False


ANY_LOCATION, DEFAULT_RUN, DEFAULT_HOSTING = Location(), RunOptions(), HostingOptions()
