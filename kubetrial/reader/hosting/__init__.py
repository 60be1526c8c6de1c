"""HostingDeployment files: their model, their rules, and reading one from a tree."""

from kubetrial.reader.hosting.checks import containers_in, placeholders
from kubetrial.reader.hosting.document import HostingFile, build_hosting, options_of
from kubetrial.reader.hosting.spec import (
    API_VERSION,
    KIND,
    OPTIONS,
    Container,
    HostedModel,
    HostingDeployment,
    KubernetesOptions,
    Resources,
    Variant,
)
