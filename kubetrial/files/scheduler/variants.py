"""One scheduler, unwrapped variant by variant from the outermost."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kubetrial.files.scheduler.sections import Sections, modern
from kubetrial.files.syntax import Node, suggestion
from kubetrial.redaction import remember
from kubetrial.spec.scheduling import (
    CacheLookup,
    Forwarding,
    Historical,
    Modifier,
    Redis,
    Scheduling,
    Simple,
)

OUR_STORE = "kubetrial"
REDIS_KEYS = ("redis_store", "redis", "url")
_SHORTEST_CLIENT_TIMEOUT = 10
_NO_FILES = (
    "a pasted scheduler may not name a file; save it as a kubetrial Scheduler block, "
    "and give that block's name"
)


class Variants:
    """Unwraps one scheduler's nested variants into a single `Scheduling`.

    `directory` is where a hints file is looked for, or None if it may name no file.
    """

    def __init__(
        self, sections: Sections, stores: Mapping[str, Node], directory: Path | None
    ) -> None:
        self._sections, self._problems = sections, sections.problems
        self._stores, self._directory = stores, directory
        self.used_stores: set[str] = set()
        self._readers: dict[str, Callable[[Node, Scheduling], dict[str, Any]]] = {
            "simple": self._simple,
            "grpc": self._grpc,
            "cache_lookup": self._cache_lookup,
            "property_modifier": self._property_modifier,
            "historical_resource": self._historical_resource,
        }

    def read(self, name: str, node: Node) -> Scheduling:
        scheduling = Scheduling(name=name)
        while variant := self._variant(node):
            kind, body = variant
            nested = body.fields.pop("scheduler", None) if kind != "simple" else None
            scheduling = scheduling.model_copy(update=self._readers[kind](body, scheduling))
            if nested is None:
                if kind not in ("simple", "grpc"):
                    fix = "add one, such as `scheduler: {simple: {}}`"
                    self._problems.error(body, f"`{kind}` has no `scheduler` within it; {fix}")
                break
            node = nested
        return scheduling

    def _variant(self, node: Node) -> tuple[str, Node] | None:
        for key, body in node.fields.items():
            if modern(key) not in self._readers:
                fix = suggestion(key, self._readers)
                self._problems.error(body, f"`{key}` is no kind of scheduler; {fix}")
                return None
        if len(node.fields) != 1:
            fix = f"give it exactly one of {', '.join(self._readers)}"
            self._problems.error(node, f"this scheduler has {len(node.fields)} kinds; {fix}")
            return None
        ((key, body),) = node.fields.items()
        body.value = {} if body.value is None else body.value
        return modern(key), body

    def _simple(self, node: Node, _: Scheduling) -> dict[str, Any]:
        backend = node.fields.pop("experimental_backend", None)
        simple = self._sections.read(Simple, node) or Simple()
        if simple.client_action_timeout_s <= _SHORTEST_CLIENT_TIMEOUT:
            self._problems.warn(
                node.get("client_action_timeout_s"),
                f"a busy run may be silent for {_SHORTEST_CLIENT_TIMEOUT} s, and then lose its "
                "trials; raise `client_action_timeout_s`",
            )
        return {"simple": simple, "redis": backend and self._backend(backend)}

    def _backend(self, node: Node) -> Redis | None:
        if node.value is None or modern(node.text) == "memory" or list(node.fields) == ["memory"]:
            return None
        name = node.get("redis", "redis_store")
        if len(node.fields) != 1 or len(node.get("redis").fields) != 1 or not name.text:
            fix = 'write "memory", or {redis: {redis_store: NAME}}'
            self._problems.error(node, f"`experimental_backend` names no backend; {fix}")
            return None
        if (store := self._store(name)) is None:
            return None
        if key := next((key for key in REDIS_KEYS if key in store.fields), None):
            return self._redis(store.fields[key])
        fix = 'give it `redis_store: {addresses: ["redis://HOST:6379"]}`'
        self._problems.error(name, f"store {name.text} is not a Redis; {fix}")
        return None

    def _redis(self, node: Node) -> Redis | None:
        addresses = node.get("addresses")
        urls = [node] if node.is_scalar else addresses.items or [node.fields.get("url", addresses)]
        for key, other in node.fields.items():
            if key not in ("addresses", "url", "key_prefix"):
                self._problems.warn(other, f"`{key}` has no effect; put options in the URL")
        for other in urls[1:]:
            self._problems.warn(other, "only the first of `addresses` is used; remove the others")
        fields = {"url": urls[0], "key_prefix": node.get("key_prefix")}
        if (redis := self._sections.read(Redis, Node(fields, node.line, node.path))) is None:
            return None
        try:
            parts = urlsplit(redis.url)
            remember(parts.password or "")
            usable = parts.scheme in ("redis", "rediss", "unix") and parts.port != 0
        except ValueError:
            usable = False
        if usable and parts.scheme == "unix" and self._directory is None:
            self._problems.error(urls[0], _NO_FILES)
        if not usable:
            fix = "write redis://HOST:PORT, rediss://HOST:PORT or unix:///PATH"
            self._problems.error(urls[0], f"this is not the URL of a Redis; {fix}")
        return redis

    def _grpc(self, node: Node, outer: Scheduling) -> dict[str, Any]:
        if outer.forwarding:
            self._problems.error(node, "trials can be forwarded only once; remove one `grpc`")
        if (forwarding := self._sections.read(Forwarding, node)) is None:
            return {}
        endpoint = forwarding.endpoint
        address = endpoint.address.removeprefix("prefect://")
        if not re.fullmatch(r"[^/:]+/[^/]+", address):
            self._problems.error(
                node.get("endpoint", "address"),
                "kubetrial forwards trials to a Prefect deployment on a work pool, not to a "
                "gRPC server or a URL; create one with `kubetrial pool NAME`, and give "
                '"trial/NAME" as the `address`',
            )
        endpoint = endpoint.model_copy(update={"address": address})
        return {"forwarding": forwarding.model_copy(update={"endpoint": endpoint})}

    def _cache_lookup(self, node: Node, _: Scheduling) -> dict[str, Any]:
        if self._sections.read(CacheLookup, node):
            store = self._store(name := node.get("ac_store"))
            if store and set(store.fields) - {OUR_STORE}:
                self._problems.warn(
                    name,
                    f"results are looked up in kubetrial's own store, whatever {name.text} is; "
                    f"define it as `{OUR_STORE}: {{}}`",
                )
        return {"cache": True}

    def _property_modifier(self, node: Node, outer: Scheduling) -> dict[str, Any]:
        for item in node.get("modifications").items:
            if len(item.fields) == 1:
                item.value = {modern(key): body for key, body in item.fields.items()}
            else:
                fix = "give it exactly one of add, remove, replace"
                self._problems.error(item, f"this is not one modification; {fix}")
                return {}
        modifier = self._sections.read(Modifier, node)
        return {"edits": (*outer.edits, modifier)} if modifier else {}

    def _historical_resource(self, node: Node, outer: Scheduling) -> dict[str, Any]:
        if (historical := self._sections.read(Historical, node)) is None:
            return {}
        if self._directory is None:
            self._problems.error(node, _NO_FILES)
            return {}
        path = str(self._directory / historical.hints_file)
        return {"edits": (*outer.edits, historical.model_copy(update={"hints_file": path}))}

    def _store(self, name: Node) -> Node | None:
        self.used_stores.add(name.text)
        if name.text not in self._stores:
            fix = suggestion(name.text, self._stores, "add it to `stores`")
            self._problems.error(name, f"there is no store {name.text}; {fix}")
        return self._stores.get(name.text)
