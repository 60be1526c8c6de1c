"""Writing YAML that means the same to Kubernetes as it does to us."""

from typing import Any

import yaml

from kubetrial.files.syntax.parse import resolve


def as_yaml(*documents: Any) -> str:
    return str(yaml.dump_all(documents, Dumper=Dumper, sort_keys=False, allow_unicode=True))


class Dumper(yaml.SafeDumper):
    """Writes no anchors, and text of several lines as a block.

    It also quotes text such as `y` and `1e3`, which PyYAML takes for text and kubectl does not.
    """

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None if resolve(data) == data else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


Dumper.add_representer(str, Dumper.represent_str)
