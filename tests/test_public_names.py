"""Whatever is public keeps working. `public_names.txt` lists it, and lines may only be added.

A line is a name, a flag, or a call with its arguments. The call must still be valid and mean the
same, so it may gain only optional arguments that come after those that can be given by position.
"""

import inspect
import pkgutil
from pathlib import Path

import click
import pytest

import logitry
from logitry.cli import main

PROMISED = Path(__file__).with_name("public_names.txt").read_text("utf-8").splitlines()
# What a model needs to work and to be stored. No page offers these.
INNER_FIELDS = {"schema", "inference", "fingerprint", "term_sums", "term_means"}


def broken(old, new):
    """The ways in which calls written for one signature fail on another, or change meaning."""
    before, after = (
        {name: each for name, each in signature.parameters.items() if name != "self"}
        for signature in (old, new)
    )
    kinds = {each.kind for each in after.values()}
    for place, (name, was) in enumerate(before.items()):
        now = after.get(name)
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            if was.kind not in kinds:
                yield f"{was} is gone"
        elif now is None or now.kind not in (was.kind, was.POSITIONAL_OR_KEYWORD):
            yield f"{name} cannot be given as before"
        elif was.kind != was.KEYWORD_ONLY and list(after).index(name) != place:
            yield f"{name} has moved"
        elif was.default is not was.empty and repr(now.default) != repr(was.default):
            yield f"{name} has another default"
    for name, now in after.items():
        is_required = now.default is now.empty and now.kind not in (
            now.VAR_POSITIONAL,
            now.VAR_KEYWORD,
        )
        if is_required and name not in before:
            yield f"{name} is new and required"


def signature_of(arguments):
    return inspect.signature(eval(f"lambda {arguments}: None"))


def flags(command):
    options = [each for each in main.commands[command].params if isinstance(each, click.Option)]
    return [flag for each in options for flag in each.opts + each.secondary_opts]


def members(kind):
    """With the fields and attributes that only an instance has."""
    return {name for base in kind.__mro__ for name in (*vars(base), *inspect.get_annotations(base))}


@pytest.mark.parametrize("line", PROMISED)
def test_a_promised_name_still_works(line):
    if line.startswith("logitry "):
        _, command, flag = line.split()
        assert flag in flags(command)
        return
    name, is_call, arguments = line.removesuffix(")").partition("(")
    home, _, last = name.rpartition(".")
    owner = pkgutil.resolve_name(home)
    assert hasattr(owner, last) or (inspect.isclass(owner) and last in members(owner))
    if is_call:
        assert not list(broken(signature_of(arguments), inspect.signature(getattr(owner, last))))


def test_nothing_becomes_public_unlisted():
    modules = [logitry, logitry.geometry, logitry.plot, logitry.theory]
    offered = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    offered |= {f"logitry.Model.{n}" for n in members(logitry.Model) - INNER_FIELDS if n[0] != "_"}
    offered |= {f"logitry {name} {flag}" for name in main.commands for flag in flags(name)}
    listed = {line.partition("(")[0] for line in PROMISED} | {each.__name__ for each in modules}
    assert offered - listed == set()


@pytest.mark.parametrize(
    ("later", "faults"),
    [
        ("a, b=1, *, c=2, **rest", []),
        ("a=0, b=1, new=3, c=2, *, newer=4, **options", []),
        ("a, new=3, b=1, *, c=2, **rest", ["b has moved"]),
        ("a, *, b=1, c=2, **rest", ["b cannot be given as before"]),
        ("a, /, b=1, *, c=2, **rest", ["a cannot be given as before"]),
        ("a, b=1, **rest", ["c cannot be given as before"]),
        ("a, b=True, *, c, **rest", ["b has another default", "c has another default"]),
        ("a, b=1, *, c=2, new", ["**rest is gone", "new is new and required"]),
    ],
)
def test_additions_are_told_from_breaks(later, faults):
    assert list(broken(signature_of("a, b=1, *, c=2, **rest"), signature_of(later))) == faults
