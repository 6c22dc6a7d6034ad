"""Lists the public names, parameters and command-line options of the vkengine that is imported.

Run as a script, it prints them as JSON: that is how a release's file in compatibility/ is made.
"""

import dataclasses
import enum
import importlib
import inspect
import itertools
import json
import typing

import typer.main

# Each module's `__all__` is public, unless the names are given here.
MODULES = {
    "vkengine": None,
    "vkengine.image": None,
    "vkengine.nn": None,
    "vkengine.random": None,
    "vkengine.ray": None,
    "vkengine.onnx.backend": ["prepare", "run_model", "run_node", "supports_device"],
    "vkengine.ort": None,
    "vkengine.ort.capi.onnxruntime_pybind11_state": [
        *("EPFail", "EngineError", "Fail", "InvalidArgument", "InvalidGraph", "InvalidProtobuf"),
        *("NoModel", "NoSuchFile", "NotImplemented", "RuntimeException"),
    ],
}
INTERNAL = {"vkengine:Array.content", "vkengine:Array.__init__", "vkengine:DeviceInfo.__init__"}


def _literal(value):
    """A default as text. The text of other objects would differ from one process to the next."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, type):
        return value.__name__
    return repr(value) if isinstance(value, bool | int | float | str | tuple | None) else "..."


def _parameters(function):
    """Each as [name, kind, default], where a default of None means that it is required."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else _literal(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def _is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "vkengine"


def _members(cls):
    """Public attributes, and the special methods that make operators and protocols work."""
    names = (
        {field.name for field in dataclasses.fields(cls)}
        if dataclasses.is_dataclass(cls)
        else set()
    )
    for base in filter(_is_ours, cls.__mro__):
        names |= {
            name
            for name, value in vars(base).items()
            if name[0] != "_"
            or (name.endswith("__") and inspect.isfunction(value) and _is_ours(value))
        }
    return sorted(name for name in names if name[0] != "_" or name.endswith("__"))


def described(value):
    if isinstance(value, type) and issubclass(value, Exception):
        return {"bases": sorted({base.__name__ for base in value.__mro__[1:-2]})}
    if isinstance(value, enum.Enum):
        return {"value": value.value}
    is_function = callable(value) and not isinstance(value, type)
    return {"parameters": _parameters(value)} if is_function else {}


def python_names():
    found = {}
    for path, names in MODULES.items():
        module = importlib.import_module(path)
        for name in names or module.__all__:
            found[f"{path}:{name}"] = described(value := getattr(module, name))
            if isinstance(value, type) and _is_ours(value):
                for member in _members(value):
                    facts = described(getattr(value, member, None))
                    # Only Python calls the other special methods, and it does so by position.
                    is_protocol = member[0] == "_" and member not in ("__init__", "__call__")
                    found[f"{path}:{name}.{member}"] = {} if is_protocol else facts
    return {name: facts for name, facts in found.items() if name not in INTERNAL}


def _choices(annotation):
    kinds = [annotation, *typing.get_args(annotation)]
    return sorted(x.value for kind in kinds if isinstance(kind, enum.EnumType) for x in kind)


def command_line():
    """Each command, each spelling of its options, and its arguments by position."""
    from vkengine.cli import app

    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        found[f"vkengine {name}"] = {"required": 0}
        annotations, positions = typing.get_type_hints(command.callback), itertools.count(1)
        for p in command.params:
            is_option = p.param_type_name == "option"
            found[f"vkengine {name}"]["required"] += p.required
            for spelling in [*p.opts, *p.secondary_opts] if is_option else [f"#{next(positions)}"]:
                found[f"vkengine {name} {spelling}"] = {
                    "values": 0 if is_option and p.is_flag else p.nargs,
                    "repeats": p.multiple,
                    "default": _literal(p.default),
                    "choices": _choices(annotations[p.name]),
                }
    return found


def surface():
    return python_names() | command_line()


if __name__ == "__main__":
    rows = [f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in sorted(surface().items())]
    print("{", ",\n".join(rows), "}", sep="\n")
