"""Programs and shell scripts written for a release keep working: the surface may only grow."""

import json
from pathlib import Path

import pytest

import vkengine as vke
from onnx_text import parse
from public_surface import described, surface

RELEASED = Path(__file__).with_name("6b7894e.json")
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")


def broken_calls(old, new):
    """The parameters for which some call that was valid now fails, or means something else."""
    positional = [p for p in new if p[1] in BY_POSITION]
    unmatched = list(new)
    for position, (name, kind, default) in enumerate(old):
        if kind in BY_POSITION:
            candidates = positional[position : position + 1]
        else:
            candidates = [p for p in new if p[0] == name or p[1] == kind == "VAR_KEYWORD"]
        if not candidates:
            yield name
            continue
        new_name, new_kind, new_default = candidates[0]
        unmatched = [p for p in unmatched if p is not candidates[0]]
        widened = new_kind == "POSITIONAL_OR_KEYWORD" and not kind.startswith("VAR")
        is_named = kind in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")
        if (
            not (new_kind == kind or widened)
            or (is_named and new_name != name)
            or default not in (None, new_default)
        ):
            yield name
    yield from (
        name for name, kind, default in unmatched if not (default or kind.startswith("VAR"))
    )


def breaks(old, new):
    """What `new` takes away from `old`, one line for each."""
    for name, facts in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        for fact, before in facts.items():
            now = new[name].get(fact)
            if fact == "parameters" and now is not None:
                yield from (f"{name}: parameter {p}" for p in broken_calls(before, now))
            elif fact in ("bases", "choices"):
                if not set(before) <= set(now or ()):
                    yield f"{name}: {fact} {before} became {now}"
            elif now != before:
                yield f"{name}: {fact} {before} became {now}"


def test_nothing_is_taken_away():
    assert list(breaks(json.loads(RELEASED.read_bytes()), surface())) == []


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        (lambda x, /, axis=0, *, keepdims=False: 0, []),
        (lambda array, axis=0, keepdims=False, order="C", *, out=None, **more: 0, []),
        (lambda x, /, dim=0, *, keepdims=False: 0, ["axis"]),
        (lambda x, axis=0, /, *, keepdims=False: 0, ["axis"]),
        (lambda x, /, *, axis=0, keepdims=False: 0, ["axis"]),
        (lambda x, /, axis=-1, *, keepdims=False: 0, ["axis"]),
        (lambda x, /, out=None, axis=0, *, keepdims=False: 0, ["axis"]),
        (lambda x, /, axis=0: 0, ["keepdims"]),
        (lambda x, /, axis=0, *, keepdims=False, dtype: 0, ["dtype"]),
    ],
)
def test_the_comparison_tells_additions_from_breaks(new, broken):
    old = described(lambda x, /, axis=0, *, keepdims=False: 0)
    assert list(broken_calls(old["parameters"], described(new)["parameters"])) == broken


def test_the_documented_attributes_of_objects(device):
    session = vke.Session(parse("(float[n] x) => (float[n] y) { y = Neg(x) }"))
    with vke.profile() as profile:
        session.run(None, {"x": [1.0]})
    documented = [
        (session, "inputs outputs device precision"),
        (session.inputs[0], "name dtype shape"),
        (device, "info name pool"),
        (device.stats(), "bytes_in_use bytes_reserved pipelines submits dispatches"),
        (device.pool, "allocate recycle clear"),
        (device.pool.allocate(4), "nbytes"),
        (profile, "kernels save"),
        (profile.kernels[0], "name node start seconds flops bytes"),
    ]
    assert [name for x, names in documented for name in names.split() if not hasattr(x, name)] == []
