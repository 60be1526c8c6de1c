"""Pure functions on Kubernetes objects, held as the plain dictionaries that the API returns."""

from kubetrial.objects.access import Object, Ref, annotations_of, dig, labels_of, parse_time
from kubetrial.objects.merge import PatchError, PatchType, apply_patch, merge_patch_between
from kubetrial.objects.quantity import parse_quantity
from kubetrial.objects.selector import matches
