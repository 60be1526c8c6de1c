"""Pure functions on Kubernetes objects, held as the plain dictionaries that the API returns.

Read `access.py` first. `merge.py` applies patches, `changes.py` undoes them, and `ownership.py`
gives the patched fields back to their managers.
"""

from kubetrial.objects.access import Object, Ref, annotations_of, dig, labels_of, parse_time
from kubetrial.objects.merge import PatchError, PatchType, apply_patch, merge_patch_between
from kubetrial.objects.quantity import parse_quantity
from kubetrial.objects.selector import matches
