"""An edit changes the data, and only the text that it has to."""

import json
import random

import pytest
import yaml

from kubetrial.delivery.repository.source import with_value
from kubetrial.delivery.repository.substitution import nodes
from kubetrial.delivery.repository.yaml_text import load, rewrite, same

CASES = [
    ("a:   1   # é😀\nb: 2\n", "a:   30   # é😀\nb: 2\n"),
    ("é😀: {a: 'x', b: \"y\", c: z}\n", "é😀: {a: 'it''s', b: \"w\", c: \"8\"}\n"),
    ("a: {b: 1}\nc: [x, y]\n", 'a: {b: 1, d: "a,b"}\nc: [w, x, y, z]\n'),
    ("a: {b: 1, c: 2, d: 3}\n", "a: {c: 2}\n"),
    ("a: {} # none\n  # cpu: 1\nb: 2\n", "a: # none\n  c:\n    d: 1\n  # cpu: 1\nb: 2\n"),
    ("a:\nb:\n", "a: 1\nb:\n  c: 2\n"),
    ("a:\n    b: 1 # one\n\n# next\nc: 2\n", "a:\n    b: 1 # one\n    d: 3\n\n# next\nc: 2\n"),
    ("a:\n- x\n- y # why\n- z\n", "a:\n- w\n- x\n- y # why\n"),
    ("a:\n  - {n1: 1}\n", "a:\n  - {n1: 1}\n  - {n1: 2}\n"),
    ("- a: 1\n  b: 2\n", "- b: 2\n"),
    ("a: | # c\n    x 1;\n\n      y 2;\n\nb: 1\n", "a: | # c\n    x 4;\n\n      y 2;\n\nb: 1\n"),
    ("a: |-\n  x\nb: 1\n", "a: |-\n  x\n  y z\nb: 1\n"),
    ("a: >-\n  -Xms1g\n  -Xmx1g\n", "a: >-\n  -Xms1g\n  -Xmx300m\n"),
    ("a: &r {x: 1}\nb: *r\n", "a: &r {x: 2}\nb: *r\n"),
    ("a: &r 1\nb: *r\n", "a: &r 2\nb: 1\n"),
    ("a: &r {x: 1}\nb:\n  <<: *r\n", "a: &r {x: 1}\nb:\n  <<: *r\n  x: 2\n"),
    ('{\n  "a": "x",\n  "b": 1\n}\n', '{\n  "a": "z",\n  "b": 1,\n  "c": "w"\n}\n'),
    ("# none yet\n", "# none yet\na:\n  b: 1\n"),
    ("{}\n", "a: 1\n"),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("before", "after"), CASES)
def test_the_layout_is_kept(before, after, newline):
    before, after = (text.replace("\n", newline) for text in (before, after))
    assert rewrite(before, 0, load(after)[0]) == after


def test_other_documents_and_a_missing_last_line_break():
    assert (
        rewrite("---\n---\na: 1\n---\n# b\na: 1", 1, {"a": 2}) == "---\n---\na: 1\n---\n# b\na: 2"
    )


def test_any_change_to_any_layout_reads_back():
    rng = random.Random(0)
    scalars = [0, 7, True, None, "", "x", "8", "on", "a: b", "a #b", "-Xmx1g", "l1\nl2\n", "é'\""]

    def value(depth):
        size = rng.randrange(4)
        if not depth or rng.random() < 0.3:
            return rng.choice(scalars)
        if rng.random() < 0.4:
            return [value(depth - 1) for _ in range(size)]
        return {rng.choice("abcde"): value(depth - 1) for _ in range(size)}

    for _ in range(300):
        data = {"top": value(3), "last": value(2)}
        style = {
            "default_flow_style": rng.choice((True, False, None)),
            "indent": rng.choice((2, 4)),
        }
        text = rng.choice((yaml.safe_dump(data, width=30, **style), json.dumps(data, indent=1)))
        path, old = rng.choice(list(nodes(data)))
        new = value(2)
        if isinstance(old, list) and old and rng.random() < 0.7:
            new = [*old[: rng.randrange(len(old))], *[new][: rng.randrange(2)], *old[-1:]]
        wanted = with_value(data, path, new)
        assert same(load(rewrite(text, 0, wanted)), [wanted]), (text, wanted)
