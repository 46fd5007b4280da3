"""Whatever is public keeps working. `public_names.txt` lists it, and lines may only be added."""

import inspect
from pathlib import Path

import click

import logitry
from logitry.cli import main


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def describe(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value) and not issubclass(value, BaseException):
        yield name if value is logitry.Model else name + signature(value)
        own = [base for base in value.__mro__ if base.__module__.startswith("logitry")]
        members = {
            member for base in own for member in (*vars(base), *inspect.get_annotations(base))
        }
        for member in sorted(
            m for m in members if not m.startswith("_") and not is_internal(value, m)
        ):
            method = inspect.getattr_static(value, member, None)
            is_method = inspect.isfunction(method) or isinstance(method, classmethod)
            yield f"{name}.{member}" + (signature(getattr(value, member)) if is_method else "")
    else:
        yield name + (signature(value) if inspect.isfunction(value) else "")


def is_internal(kind, member):
    """Solvers are public only as settings, and some fields of a model not at all."""
    is_solver = kind.__module__.startswith("logitry.solvers")
    return (
        is_solver or member in ("schema", "inference", "fingerprint") or member.endswith("_request")
    )


def public_names():
    yield from describe("logitry", logitry)
    for name, command in sorted(main.commands.items()):
        options = [p for p in command.params if isinstance(p, click.Option)]
        yield from sorted(
            f"logitry {name} {flag}" for p in options for flag in p.opts + p.secondary_opts
        )


def test_public_names_are_as_promised():
    promised = Path(__file__).with_name("public_names.txt").read_text("utf-8").splitlines()
    assert list(public_names()) == promised
