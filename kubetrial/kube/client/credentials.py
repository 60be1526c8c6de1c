"""As whom we speak to the API server: a context's certificates, token, plugin and `as:`."""

import ssl
import tempfile
from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from kubernetes import client, config
from kubernetes.config.kube_config import KubeConfigLoader
from urllib3 import HTTPHeaderDict

from kubetrial.errors import InputError
from kubetrial.kube.client.kubeconfig import Kubeconfig, merged_files
from kubetrial.kube.client.plugin import CredentialPlugin, PluginCredential, PluginFailed
from kubetrial.spec.objects import Object


@dataclass(frozen=True)
class Credentials:
    """What a context says about connecting, as its files stood when they were read."""

    configuration: Any
    """The client library's, which reads certificates and tokens, and renews a pod's own."""
    impersonation: tuple[tuple[str, str], ...] = ()
    plugin: CredentialPlugin | None = None
    proxy_url: str = ""

    @classmethod
    def load(cls, kubeconfig: Kubeconfig) -> Self:
        """Read the files afresh, so that renewed credentials are picked up. No plugin is run."""
        configuration = client.Configuration()
        try:
            if kubeconfig.in_cluster:
                config.load_incluster_config(configuration)
                return cls(configuration)
            loaded = cls._from_files(kubeconfig, configuration)
        except Exception as error:  # the library lets through whatever a malformed file causes
            known = isinstance(error, config.ConfigException | InputError | OSError)
            why = error if known else type(error).__name__  # a parser's message quotes the file
            raise InputError(f"cannot load the credentials of {kubeconfig}: {why}") from error
        if configuration.host.rstrip("/") != kubeconfig.server:
            raise InputError(
                f"context {kubeconfig.context} no longer points at {kubeconfig.server}"
            )
        return loaded

    @classmethod
    def _from_files(cls, kubeconfig: Kubeconfig, configuration: Any) -> Self:
        merged = merged_files(kubeconfig.paths).config
        context = merged["contexts"].get_with_name(kubeconfig.context)["context"]
        cluster = merged["clusters"].get_with_name(context["cluster"])["cluster"].value
        entry = merged["users"].get_with_name(context.safe_get("user"), safe=True)
        user = (entry.safe_get("user") if entry else None) or {}
        settings = user.pop("exec", None)  # or the library would run it
        KubeConfigLoader(merged, kubeconfig.context, config_base_path=None).load_and_set(
            configuration
        )
        plugin = None
        if not (configuration.api_key or configuration.cert_file):  # which win, as in kubectl
            if settings:
                folder = Path(entry.path).absolute().parent
                plugin = CredentialPlugin.of(settings, folder, _for_plugin(cluster, configuration))
            elif user.get("auth-provider"):
                raise InputError("its `auth-provider` gave no token; log in again, or use `exec`")
        return cls(configuration, _impersonation(user), plugin, cluster.get("proxy-url") or "")

    def headers(self, issued: PluginCredential | None) -> HTTPHeaderDict:
        """Those that say who we are, given the plugin's current credential if there is one."""
        headers = HTTPHeaderDict(self.impersonation)
        for setting in self.configuration.auth_settings().values():
            if setting["value"]:
                headers[setting["key"]] = setting["value"].strip()
        if issued and issued.token:
            headers["authorization"] = f"Bearer {issued.token}"
        return headers

    def tls(self, issued: PluginCredential | None) -> ssl.SSLContext:
        """Verifies as kubectl does.

        Python's default context demands, from 3.13, extensions that older EKS clusters'
        certificates lack.
        """
        configuration, context = self.configuration, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            if not configuration.verify_ssl:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            elif configuration.ssl_ca_cert:
                context.load_verify_locations(configuration.ssl_ca_cert)
            elif configuration.host.startswith("https"):
                context.load_default_certs()
            if configuration.cert_file:
                context.load_cert_chain(configuration.cert_file, configuration.key_file)
        except OSError as error:
            raise InputError(
                f"a certificate or key for {configuration.host} cannot be read ({error}); "
                "fetch the kubeconfig again"
            ) from error
        if issued and issued.client_certificate_data:
            with tempfile.NamedTemporaryFile("w") as pair:  # `ssl` reads keys from files only
                pair.write(f"{issued.client_certificate_data}\n{issued.client_key_data}")
                pair.flush()
                try:
                    context.load_cert_chain(pair.name)
                except ssl.SSLError as error:
                    raise PluginFailed("the credential plugin gave a broken certificate") from error
        return context


def _impersonation(user: Object) -> tuple[tuple[str, str], ...]:
    """Ignoring these would have us act with more rights than kubectl does."""
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    # `http.client` writes Latin-1, and the server reads UTF-8.
    given = tuple((name, str(value).encode().decode("latin-1")) for name, value in headers if value)
    if given and not user.get("as"):
        raise InputError("`as-uid`, `as-groups` and `as-user-extra` need `as`; add the user")
    return given


def _for_plugin(cluster: Object, configuration: Any) -> Object:
    """What `provideClusterInfo` tells a plugin."""
    fields = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
    told = {field: cluster[field] for field in fields if field in cluster}
    if authority := configuration.ssl_ca_cert:
        told["certificate-authority-data"] = b64encode(Path(authority).read_bytes()).decode()
    for extension in cluster.get("extensions") or ():
        if extension["name"] == "client.authentication.k8s.io/exec":
            told["config"] = extension["extension"]
    return told
