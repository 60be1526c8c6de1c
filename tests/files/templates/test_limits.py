"""Templates cannot reach out, and cannot run away."""

import pytest

from kubetrial.files.templates import TemplateError
from kubetrial.files.templates.errors import LimitExceeded
from tests.files.support import GO, JINJA
from tests.files.templates.support import query

RUNAWAY = [
    (GO, "{{ range 1000000000 }}{{ end }}"),
    (GO, "{{ range until 1000 }}{{ range until 1000 }}{{ $a := 1 }}{{ end }}{{ end }}"),
    (GO, "{{ until 1000000000 }}"),
    (GO, "{{ untilStep 0 1000000000 2 }}"),
    (GO, "{{ seq 1000000000 }}"),
    (GO, '{{ repeat 1000000000 "x" }}'),
    (GO, '{{ indent 1000000000 "x" }}'),
    (GO, "{{ randAlpha 1000000000 }}"),
    (GO, '{{ printf "%1000000000d" 1 }}'),
    (GO, '{{ printf "%*d" 1000000000 1 }}'),
    (GO, "{{ round 1.5 1000000000 }}"),
    (GO, "{{ uniq (until 9000) }}"),
    (GO, '{{ $s := repeat 99999 "x" }}{{ replace "x" $s $s }}'),
    (GO, '{{ $s := "x" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}'),
    (GO, "{{ $l := list }}{{ range 99 }}{{ $l = list $l $l }}{{ end }}"),
    (GO, '{{ $d := dict }}{{ set $d "d" $d }}'),
    (GO, '{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}'),
    (GO, "{{ range 999 }}" + "x" * 999 + "{{ end }}"),
    (GO, "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}"),
    (GO, "{{ 1 }}" * 2000),
    (GO, "{{ list " + "1 " * 40_000 + "}}"),
    (JINJA, "{% for a in range(1000000000) %}{% endfor %}"),
    (JINJA, "{% set r = range(999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"),
    (JINJA, "{{ 9 ** (9 ** 9) }}"),
    (JINJA, "{{ 'x' * 10 ** 9 }}"),
    (JINJA, "{{ [1] * 10 ** 9 }}"),
    (JINJA, "{{ '%1000000000d' % 1 }}"),
    (JINJA, "{{ '%(a)1000000000d' | format(a=1) }}"),
    (JINJA, "{{ 'x' | center(1000000000) }}"),
    (JINJA, "{{ 'x'.zfill(1000000000) }}"),
    (JINJA, "{{ 1.5 | round(1000000000, 'ceil') }}"),
    (JINJA, "{% set s = 'x' %}" + "{% set s = s ~ s %}" * 40),
    (JINJA, "{% set s = [1] %}" + "{% set s = [s, s] %}" * 40),
    (JINJA, "{% set s = 'x' %}" + "{% set s %}{{ s }}{{ s }}{% endset %}" * 40),
    (JINJA, "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
    (JINJA, "{% for a in range(999) %}" + "x" * 999 + "{% endfor %}"),
    (JINJA, "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}"),
    (JINJA, "{{ [" + "1," * 40_000 + "] }}"),
]


@pytest.mark.parametrize(("version", "text"), RUNAWAY, ids=lambda value: value[:50])
def test_runaway_work_is_refused(version, text):
    with pytest.raises(LimitExceeded):
        query(text, version)


@pytest.mark.parametrize(
    ("version", "text"),
    [
        (GO, '{{ env "HOME" }}'),
        (GO, '{{ expandenv "$HOME" }}'),
        (GO, '{{ getHostByName "localhost" }}'),
        (GO, '{{ genPrivateKey "rsa" }}'),
        (GO, "{{ .usage }}"),
        (GO, "{{ .Name.upper }}"),
        (GO, "{{ .StartTime.tzinfo }}"),
        (JINJA, "{{ env('HOME') }}"),
        (JINJA, "{% include 'pyproject.toml' %}"),
        (JINJA, "{{ name.__class__ }}"),
        (JINJA, "{{ cpu_requests.args }}"),
        (JINJA, "{{ cpu_requests | attr('args') }}"),
        (JINJA, "{{ '{0.__class__}'.format(name) }}"),
        (JINJA, "{{ values.clear() }}"),
    ],
)
def test_nothing_outside_the_context_is_within_reach(version, text):
    with pytest.raises(TemplateError):
        query(text, version)
