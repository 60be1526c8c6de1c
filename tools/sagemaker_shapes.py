"""Cuts the table of SageMaker's newer fields, which offline checks use, from botocore's model.

python tools/sagemaker_shapes.py > kubetrial/files/hosting/sagemaker.json
"""

import json
from typing import Any

import botocore.session

# By the class that takes them: a shape of the API, and those of its members that are left out,
# because the class has them already or because they need more than passing on.
SOURCES = {
    "HostingSpec": {
        "CreateEndpointConfigInput": "EndpointConfigName ProductionVariants Tags KmsKeyId "
        "ShadowProductionVariants ExecutionRoleArn VpcConfig EnableNetworkIsolation",
        "UpdateEndpointInput": "EndpointName EndpointConfigName RetainAllVariantProperties "
        "ExcludeRetainedVariantProperties RetainDeploymentConfig",
    },
    "Variant": {
        "ProductionVariant": "VariantName ModelName InitialInstanceCount InstanceType "
        "InitialVariantWeight AcceleratorType InstancePools",
    },
    "HostedModel": {
        "CreateModelInput": "ModelName PrimaryContainer Containers ExecutionRoleArn Tags "
        "VpcConfig EnableNetworkIsolation",
    },
    "ModelContainer": {
        "ContainerDefinition": "ContainerHostname Image Mode ModelDataUrl Environment "
        "ModelPackageName",
    },
}
FORMS = {"structure": "record", "long": "integer", "float": "number", "double": "number"}
FORMS |= {form: form for form in ("boolean", "integer", "list", "string")}


def camel(name: str) -> str:
    return name[0].lower() + name[1:]


def rule(shape: Any) -> dict[str, Any]:
    found = {"form": FORMS[shape.type_name]}
    found |= {key: shape.metadata[key] for key in ("min", "max", "enum") if key in shape.metadata}
    if r"\p" not in shape.metadata.get("pattern", r"\p"):  # Python lacks Unicode classes
        found["pattern"] = shape.metadata["pattern"]
    if shape.type_name == "list":
        return found | {"item": rule(shape.member)}
    if shape.type_name == "structure":
        fields = {camel(name): rule(member) for name, member in shape.members.items()}
        return found | {"required": [*map(camel, shape.required_members)], "fields": fields}
    return found


def table() -> dict[str, Any]:
    service = botocore.session.get_session().get_service_model("sagemaker")
    return {
        owner: {
            camel(name): rule(member)
            for shape, left_out in sources.items()
            for name, member in service.shape_for(shape).members.items()
            if name not in left_out.split()
        }
        for owner, sources in SOURCES.items()
    }


if __name__ == "__main__":
    owners = [
        f'"{owner}": {{\n' + ",\n".join(f'  "{n}": {json.dumps(r)}' for n, r in fields.items())
        for owner, fields in table().items()
    ]
    print("{\n" + "\n},\n".join(owners) + "\n}\n}")
