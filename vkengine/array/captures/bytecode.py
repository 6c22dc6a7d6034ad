"""Finds which variables and attributes a function's code reads, and under which constant keys.

An instruction that is not recognised only makes the answer coarser: more counts as read.
"""

import dis
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from types import CodeType
from typing import TypeAlias
from weakref import WeakKeyDictionary

# `config["a"][0]` reads the path ("a", 0) of `config`. The empty path is the whole value.
KeyPath: TypeAlias = tuple[Hashable, ...]
Reads: TypeAlias = dict[str, set[KeyPath]]
_Code: TypeAlias = Sequence[dis.Instruction]

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", *_ATTRIBUTE_LOADS)
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_FILLER = ("COPY_FREE_VARS", "EXTENDED_ARG", "MAKE_CELL", "NOP", "PRECALL", "PUSH_NULL", "RESUME")
_STATEMENT_ENDS = ("STORE_", "POP_", "RETURN_", "JUMP", "FOR_ITER", "YIELD_")
_ADDING_METHODS = ("add", "append", "appendleft", "extend", "insert", "update")

_known: WeakKeyDictionary[CodeType, Reads] = WeakKeyDictionary()


def reads_of(code: CodeType) -> Reads:
    """By name, with those of nested functions. A name that is only updated is not read.

    So a counter or a log, as in `calls += 1` or `shapes.append(x.shape)`, causes no new trace.
    """
    if code not in _known:
        reads: Reads = defaultdict(set)
        for statement in _statements(code):
            updated = _updated_name(statement)
            for position, load in enumerate(statement):
                if load.opname in _LOADS and load.argval != updated:
                    reads[load.argval].add(_key_path(statement[position + 1 :]))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                for name, paths in reads_of(constant).items():
                    reads[name] |= paths
        _known[code] = dict(reads)
    return _known[code]


def _statements(code: CodeType) -> Iterator[_Code]:
    statement = []
    for instruction in dis.get_instructions(code):
        if instruction.opname not in _FILLER:
            statement.append(instruction)
        if instruction.opname.startswith(_STATEMENT_ENDS):
            yield statement
            statement = []
    yield statement


def _updated_name(statement: _Code) -> str | None:
    """The name that receives the statement's whole result."""
    if len(statement) < 3:
        return None
    last, head = statement[-1], [statement[0].argval]
    for instruction in statement[1:]:
        if instruction.opname not in _ATTRIBUTE_LOADS:
            break
        head.append(instruction.argval)
    name = None
    if last.opname in _STORES:  # n += 1
        name = last.argval
    elif last.opname == "POP_TOP" and len(head) > 1 and head[-1] in _ADDING_METHODS:
        name = head[-2]
    elif last.opname == "STORE_SUBSCR" and statement[-2].opname == "SWAP":  # counts[key] += 1
        name = head[-1]
    elif last.opname == "STORE_SUBSCR" and statement[-2].opname in _CONSTANTS:  # counts[0] = ...
        name = statement[-3].argval
    return name if isinstance(name, str) else None


def _key_path(following: _Code) -> KeyPath:
    match following:
        case [key, use, *rest] if key.opname in _CONSTANTS and _is_subscript(use):
            return (key.argval, *_key_path(rest)) if type(key.argval) in (str, int) else ()
        case [method, key, *rest] if method.argval == "get" and key.opname in _CONSTANTS:
            after_default = rest[1:] if rest and rest[0].opname in _CONSTANTS else rest
            if method.opname in _ATTRIBUTE_LOADS and [x.opname for x in after_default[:1]] == [
                "CALL"
            ]:
                return (key.argval,) if type(key.argval) is str else ()
    return ()


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or (
        instruction.opname == "BINARY_OP" and instruction.argrepr == "[]"
    )
