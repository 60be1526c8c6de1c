from kubetrial.spec.objects import Ref
from kubetrial.trials.backend import Action, Plan


def test_a_brief_plan_counts_many_new_objects_but_names_every_change_to_an_old_one():
    refs = [Ref("v1", "Service", "shop", f"web-{number}") for number in range(4)]
    created = [Action("create", ref, "in each sandbox") for ref in refs]
    updated = [Action("update", ref, "in each sandbox") for ref in refs]
    single = Action("create", refs[0], "until the run ends")

    lines = Plan("test", (*created, single, *updated)).in_brief()

    assert lines == ["create 4 objects: in each sandbox", str(single), *map(str, updated)]
