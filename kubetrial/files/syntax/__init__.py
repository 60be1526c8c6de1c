"""From text as people write it to data that fits a model or a Kubernetes type.

Files and rendered patches take the same road: `parse` gives a tree that remembers lines and
spellings, and `conform` fits the tree to a `Shape`, putting right what is unambiguous.
"""

from kubetrial.files.syntax.conform import conform
from kubetrial.files.syntax.node import (
    Node,
    Note,
    Path,
    SizeLimits,
    TreeError,
    dotted,
    suggestion,
    tree_of,
)
from kubetrial.files.syntax.parse import parse
from kubetrial.files.syntax.shapes import (
    Shape,
    api_shape,
    current_version,
    kind_shape,
    known_kinds,
    model_shape,
)
from kubetrial.files.syntax.write import as_yaml
