"""Pure functions on Kubernetes objects, held as the plain dictionaries that the API returns.

Read `access.py` first. `merge.py` applies patches, `changes.py` undoes them, and `ownership.py`
gives the patched fields back to their managers.
"""

from kubetrial.spec.objects.access import (
    Object,
    Ref,
    all_containers,
    annotations_of,
    dig,
    is_sidecar,
    labels_of,
    lasting_containers,
    mappings_in,
    matches,
    parse_quantity,
    parse_time,
)
from kubetrial.spec.objects.merge import PatchError, PatchType, apply_patch, merge_patch_between
