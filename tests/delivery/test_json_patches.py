"""A printed JSON patch turns any object into the changed one."""

import random

from kubetrial.delivery.json_patches import operations_between
from kubetrial.spec.objects import apply_patch


def test_any_change_to_named_items_is_reproduced():
    rng = random.Random(0)

    def pod():
        names = rng.sample("abcde", rng.randrange(5))
        env = [{"name": name, "value": rng.choice("12")} for name in names]
        notes = dict.fromkeys(rng.sample(["a/b", "c~d", "e"], rng.randrange(3)), rng.choice("12"))
        return {"annotations": notes, "containers": [{"name": "web", "env": env, "args": names}]}

    for _ in range(300):
        before, after = pod(), pod()
        assert apply_patch(before, "json", list(operations_between(before, after))) == after
