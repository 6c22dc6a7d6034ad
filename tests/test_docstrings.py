"""Every public name has a docstring, and the examples in them run.

Examples may use `vke` and `np`. They run in a folder of their own, which holds `double.onnx`.
"""

import contextlib
import doctest
import inspect

import numpy as np
import onnx
import pytest

import vkengine as vke
import vkengine.onnx.backend
import vkengine.ort
import vkengine.ray
from onnx_text import parse
from vkengine.array.profiling import Profile
from vkengine.runtime.memory.pool import Pool

BACKEND = ["prepare", "run_model", "run_node", "supports_device"]
POOL = ["allocate", "clear", "recycle"]


def with_members(name, value):
    yield name, value
    if inspect.isclass(value):
        for owner in value.__mro__:
            if owner.__module__.startswith("vkengine"):
                yield from members(name, value, vars(owner))


def members(name, owner, attributes):
    for attribute in attributes:
        member = getattr(owner, attribute)
        if not attribute.startswith("_") and (callable(member) or isinstance(member, property)):
            yield f"{name}.{attribute}", member


def public(*modules):
    for module in modules:
        for name, value in members(module.__name__, module, module.__all__):
            yield from with_members(name, value)


OWN = {
    **dict(public(vke, vke.nn, vke.fft, vke.image, vke.linalg, vke.random, vkengine.ray)),
    **dict(members("backend", vkengine.onnx.backend, BACKEND)),
    **dict(members("BackendRep", vkengine.onnx.backend.BackendRep, ["run"])),
    **dict(members("Profile", Profile, ["save"])),
    **dict(members("Pool", Pool, POOL)),
}
# These follow another project's manual, so a line on each is enough.
BORROWED = {
    **dict(public(vkengine.ort)),
    **dict(with_members("NamespaceInfo", vke.__array_namespace_info__)),
}


def docstring(value):
    """Not one that is inherited, nor the signature that a dataclass gets in place of one."""
    text = inspect.cleandoc(value.__doc__ or "")
    return "" if inspect.isclass(value) and text.startswith(f"{value.__name__}(") else text


def needs_example(value):
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    return callable(value) and not is_error


WITH_EXAMPLES = {name: x for name, x in (OWN | BORROWED).items() if ">>>" in docstring(x)}


def test_every_public_name_has_a_docstring():
    assert {"vkengine.sqrt", "vkengine.Array.sum", "vkengine.Session.run"} <= OWN.keys()
    assert [name for name, value in (OWN | BORROWED).items() if not docstring(value)] == []


def test_every_public_function_has_an_example():
    wanted = [name for name, value in OWN.items() if needs_example(value)]
    assert [name for name in wanted if name not in WITH_EXAMPLES] == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("examples")
    onnx.save(parse("(float[n] x) => (float[n] y) { y = Add(x, x) }"), path / "double.onnx")
    with contextlib.chdir(path):
        yield path


@pytest.mark.parametrize("name", WITH_EXAMPLES)
@pytest.mark.usefixtures("folder")
def test_the_example_prints_what_it_shows(name):
    text, report = docstring(WITH_EXAMPLES[name]), []
    if "import torch" in text:
        pytest.importorskip("torch")
    example = doctest.DocTestParser().get_doctest(text, {"vke": vke, "np": np}, name, None, None)
    failures = doctest.DocTestRunner(verbose=False).run(example, out=report.append).failed
    assert not failures, "".join(report)
