"""Undoing a change field by field."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.spec.objects import apply_patch, merge_patch_between
from kubetrial.spec.objects.changes import changes_between, overwritten, undo

names = st.sampled_from("abc")
leaves = st.one_of(st.integers(0, 2), names, st.lists(names, max_size=2))
variables = st.lists(
    st.fixed_dictionaries({"name": names}, optional={"value": names}),
    max_size=3,
    unique_by=lambda v: v["name"],
)
trees = st.recursive(leaves, lambda inner: st.dictionaries(names, inner, max_size=3), max_leaves=5)
containers = st.lists(
    st.fixed_dictionaries({"name": names}, optional={"env": variables, "resources": trees}),
    max_size=2,
    unique_by=lambda c: c["name"],
)
objects = st.fixed_dictionaries({}, optional={"containers": containers, "other": trees})
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@quick
@given(objects, objects)
def test_undoing_gives_the_original_back_even_by_way_of_json(original, patched):
    changes = json.loads(json.dumps(changes_between(original, patched)))

    assert overwritten(patched, changes) == []
    assert undo(patched, changes) == (original, [])


@quick
@given(objects, objects)
def test_a_merge_patch_leads_from_one_object_to_the_other(source, target):
    assert apply_patch(source, "merge", merge_patch_between(source, target)) == target


def test_what_someone_else_has_set_or_added_survives():
    original = {"containers": [{"name": "app", "image": "v1"}]}
    ours = {"containers": [{"name": "app", "image": "v1", "limits": {"cpu": "1", "memory": "1Gi"}}]}
    limits = {"cpu": "2", "memory": "1Gi", "gpu": "1"}
    live = {"containers": [{"name": "proxy"}, {"name": "app", "image": "v2", "limits": limits}]}
    changes = changes_between(original, ours)

    restored, edited = undo(live, changes)

    kept = {"name": "app", "image": "v2", "limits": {"cpu": "2", "gpu": "1"}}
    assert restored == {"containers": [{"name": "proxy"}, kept]}
    assert edited == overwritten(live, changes) == ["containers[app].limits.cpu"]
