"""HostingDeployment files. Read `spec` first, for the model, and then `document`, which reads one.

`checks` has the rules, `autoscaling` those of scaling policies, and `api_fields` takes the newer
fields of SageMaker from botocore's description of them.
"""

from kubetrial.files.hosting.api_fields import api_fields_in
from kubetrial.files.hosting.autoscaling import POLICY_KIND, with_policies_moved
from kubetrial.files.hosting.checks import placeholders
from kubetrial.files.hosting.document import HostingFile, build_hosting, options_of
from kubetrial.files.hosting.spec import (
    API_VERSION,
    KIND,
    OPTIONS,
    HostedModel,
    HostingDeployment,
    InstanceResources,
    KubernetesOptions,
    ModelContainer,
    ScalingPolicy,
    Variant,
    containers_in,
)
