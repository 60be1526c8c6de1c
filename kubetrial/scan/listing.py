"""Lists a kind across the scanned namespaces, a page at a time, with whatever rights we have."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.objects import Object, Ref

log = logging.getLogger(__name__)

EVERYWHERE = ""


class Lister:
    """Lists objects in some namespaces or in all, and remembers where that was forbidden."""

    def __init__(self, api: Api, namespaces: Sequence[str]) -> None:
        self._api = api
        self._namespaces = tuple(dict.fromkeys(namespaces)) or (EVERYWHERE,)
        self.allowed: set[str] = set()
        """The kinds that could be listed somewhere."""
        self.forbidden: dict[str, set[str]] = defaultdict(set)
        """By kind, the namespaces in which it could not."""
        self.cluster_wide = not namespaces
        """Whether every list so far could be made for the whole cluster at once."""
        self.notes: list[str] = []

    def each(self, api_version: str, kind: str, selector: str = "") -> Iterator[Object]:
        for namespace in self._namespaces:
            yield from self._each_in(Ref(api_version, kind, namespace), selector)

    def _each_in(self, ref: Ref, selector: str) -> Iterator[Object]:
        try:
            for page in self._api.pages(ref, {"labelSelector": selector}):
                self.allowed.add(ref.kind)
                yield from page["items"]
        except ApiError as error:
            if error.status == 400 and selector:
                raise InputError(f"-l {selector!r} is not a label selector: {error}") from error
            if not error.denied:
                raise
            log.debug("may not list %s", ref)
            if ref.namespace != EVERYWHERE:
                self.forbidden[ref.kind].add(ref.namespace)
                return
            self.cluster_wide = False
            for namespace in self._known_namespaces:
                yield from self._each_in(ref._replace(namespace=namespace), selector)

    @cached_property
    def _known_namespaces(self) -> list[str]:
        if (listed := self._api.find_if_allowed(Ref("v1", "Namespace"))) is not None:
            return [namespace["metadata"]["name"] for namespace in listed]
        own = self._api.transport.kubeconfig.namespace
        self.notes.append(
            f"you may not list namespaces, so only {own} was scanned; name yours with -n A -n B"
        )
        return [own]
