"""Our block types. Each replaces some environment variables in the runs that name it."""

import json
from abc import abstractmethod
from pathlib import Path
from typing import Any, Literal

import yaml
from prefect.blocks.core import Block
from pydantic import Field, SecretStr

from kubetrial.errors import InputError
from kubetrial.redaction import remember


class Connection(Block):
    """A block that gives a run settings which would otherwise come from its environment."""

    @abstractmethod
    def settings(self, folder: Path) -> dict[str, str]:
        """The variables. Files that they name go in `folder`, which lasts as long as the run."""


class Cluster(Connection):
    """The Kubernetes cluster of a kubetrial run."""

    _block_type_name = "kubetrial Cluster"
    _block_type_slug = "kubetrial-cluster"

    kubeconfig: SecretStr = Field(
        description="The output of `kubectl config view --minify --flatten -o json`."
    )
    context: str = Field("", description="The context to use, by default its current one.")

    def settings(self, folder: Path) -> dict[str, str]:
        try:
            config = yaml.safe_load(self.kubeconfig.get_secret_value())
        except yaml.YAMLError:  # whose message would quote the credentials
            config = None
        if not isinstance(config, dict) or not config.get("clusters"):
            raise InputError(
                "it holds no kubeconfig; paste the output of "
                "`kubectl config view --minify --flatten -o json`"
            )
        chosen = {"current-context": self.context} if self.context else {}
        (file := folder / "kubeconfig").write_text(yaml.safe_dump(config | chosen))
        return {"KUBECONFIG": str(file)}


class Store(Connection):
    """The database in which kubetrial keeps results."""

    _block_type_name = "kubetrial Store"
    _block_type_slug = "kubetrial-store"

    url: SecretStr = Field(
        title="URL", description="postgresql://USER:PASSWORD@HOST/DATABASE, or sqlite:///PATH."
    )

    def settings(self, folder: Path) -> dict[str, str]:
        return {"KUBETRIAL_STORE": self.url.get_secret_value()}


class Datadog(Connection):
    """Keys for kubetrial's `datadog` metrics."""

    _block_type_name = "kubetrial Datadog"
    _block_type_slug = "kubetrial-datadog"

    api_key: SecretStr = Field(title="API key")
    app_key: SecretStr = Field(title="Application key")
    site: str = Field("datadoghq.com", description="The site of your account.")

    def settings(self, folder: Path) -> dict[str, str]:
        return {
            "DATADOG_API_KEY": _revealed(self.api_key),
            "DATADOG_APP_KEY": _revealed(self.app_key),
            "DD_SITE": self.site,
        }


class NewRelic(Connection):
    """The key and account for kubetrial's `newrelic` metrics."""

    _block_type_name = "kubetrial New Relic"
    _block_type_slug = "kubetrial-new-relic"

    api_key: SecretStr = Field(title="User API key")
    account_id: int = Field(title="Account ID")
    region: Literal["US", "EU"] = "US"

    def settings(self, folder: Path) -> dict[str, str]:
        return {
            "NEW_RELIC_API_KEY": _revealed(self.api_key),
            "NEW_RELIC_ACCOUNT_ID": str(self.account_id),
            "NEW_RELIC_REGION": self.region,
        }


class Aws(Connection):
    """Credentials for kubetrial's SageMaker target: keys, or a profile on the serving host."""

    _block_type_name = "kubetrial AWS"
    _block_type_slug = "kubetrial-aws"

    access_key_id: str | None = Field(None, title="Access key ID")
    secret_access_key: SecretStr | None = Field(None, title="Secret access key")
    session_token: SecretStr | None = Field(None, title="Session token")
    profile: str | None = None
    endpoint_url: str | None = Field(
        None, title="Endpoint URL", description="SageMaker's API, if not the region's own."
    )
    assume_role_arn: str | None = Field(
        None, title="Role ARN", description="A role to assume with those credentials."
    )
    assume_role_kwargs: dict[str, Any] = Field(
        default_factory=dict,
        title="Role options",
        description='More for STS\'s AssumeRole, such as {"ExternalId": "..."}.',
    )

    def settings(self, folder: Path) -> dict[str, str]:
        options = {key: value for key, value in self.assume_role_kwargs.items() if value}
        request = self.assume_role_arn and json.dumps(options | {"RoleArn": self.assume_role_arn})
        return {
            "KUBETRIAL_AWS_ASSUME_ROLE": request or "",
            "AWS_ACCESS_KEY_ID": self.access_key_id or "",
            "AWS_SECRET_ACCESS_KEY": _revealed(self.secret_access_key),
            "AWS_SESSION_TOKEN": _revealed(self.session_token),
            "AWS_PROFILE": self.profile or "",
            "AWS_ENDPOINT_URL": self.endpoint_url or "",
        }


class Scheduler(Block):
    """How kubetrial places trials on workers. A run names it as its `scheduler`."""

    _block_type_name = "kubetrial Scheduler"
    _block_type_slug = "kubetrial-scheduler"

    configuration: SecretStr = Field(
        description="A scheduler file in JSON5. It is secret, as its stores may have passwords."
    )


def _revealed(secret: SecretStr | None) -> str:
    """The secret's text, which is masked in all output from here on."""
    return remember(secret.get_secret_value()) if secret else ""
