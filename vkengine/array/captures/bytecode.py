"""Finds which variables and attributes a function's code reads, and under which constant keys.

An instruction that is not recognised only makes the answer coarser: more counts as read.
"""

import dis
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import dropwhile, takewhile
from types import CodeType
from typing import TypeAlias
from weakref import WeakKeyDictionary

# `config["a"][0]` reads the path ("a", 0) of `config`. The empty path is the whole value.
KeyPath: TypeAlias = tuple[Hashable, ...]
Reads: TypeAlias = dict[str, set[KeyPath]]
_Chain: TypeAlias = tuple[str, ...]
_Code: TypeAlias = Sequence[dis.Instruction]

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_VARIABLE_LOADS = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF")
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", *_ATTRIBUTE_LOADS)
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_FILLER = ("COPY_FREE_VARS", "EXTENDED_ARG", "MAKE_CELL", "NOP", "PRECALL", "PUSH_NULL", "RESUME")
_STATEMENT_ENDS = ("STORE_", "POP_", "RETURN_", "JUMP", "FOR_ITER", "YIELD_")
_ADDING_METHODS = ("add", "append", "appendleft", "extend", "insert", "update")
_BY_NAME = ("getattr", "hasattr")

# Stands for a `getattr` or `hasattr` with a constant name, which counts as read itself.
OPTIONAL_ATTRIBUTE = "<optional attribute>"

_known: WeakKeyDictionary[CodeType, Reads] = WeakKeyDictionary()


def reads_of(code: CodeType) -> Reads:
    """By name, with those of nested functions. A name that is only updated is not read.

    So a counter or a log, as in `calls += 1` or `shapes.append(x.shape)`, causes no new trace.
    """
    if code not in _known:
        reads: Reads = defaultdict(set)
        for statement in _statements(code):
            chains = _chains(statement)
            updated = _updated_chain(statement, chains)
            for position, load in enumerate(statement):
                if load.opname not in _LOADS or chains[position] == updated:
                    continue
                following = statement[position + 1 :]
                if load.argval in _BY_NAME and (name := _constant_attribute(following)):
                    reads[name].add(())
                    reads[OPTIONAL_ATTRIBUTE].add(())
                else:
                    reads[load.argval].add(_key_path(following))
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


def _chains(statement: _Code) -> list[_Chain]:
    """For each instruction, the dotted name that it completes, such as ("self", "calls")."""
    chains: list[_Chain] = []
    chain: _Chain = ()
    for instruction in statement:
        if instruction.opname in _ATTRIBUTE_LOADS:
            chain = (*chain, instruction.argval) if chain else ()
        elif instruction.opname.startswith(_VARIABLE_LOADS):
            name = instruction.argval  # From Python 3.13, one instruction may load two.
            chain = (name[-1] if isinstance(name, tuple) else name,)
        elif instruction.opname != "COPY":
            chain = ()
        chains.append(chain)
    return chains


def _updated_chain(statement: _Code, chains: list[_Chain]) -> _Chain | None:
    """The dotted name that alone receives the statement's result."""
    names = [instruction.opname for instruction in statement]
    if len(names) < 3 or "COPY" in names[-3:-1]:  # a = b = ..., or (a := ...)
        return None
    continuing = takewhile(lambda name: name in (*_ATTRIBUTE_LOADS, "COPY"), names[1:])
    head, stored = chains[len(list(continuing))], statement[-1].argval
    is_augmented = names[-2] == "SWAP"
    match names[-1]:
        case "STORE_GLOBAL" | "STORE_DEREF":  # n += 1
            return (stored,)
        case "STORE_ATTR":  # self.n += 1
            return head if is_augmented and head[-1:] == (stored,) else (*chains[-2], stored)
        case "STORE_SUBSCR" if is_augmented or names[-2] in _CONSTANTS:  # counts[key] += 1
            return (head if is_augmented else chains[-3]) or None
        case "POP_TOP" if len(head) > 1 and head[-1] in _ADDING_METHODS:  # log.append(...)
            return head[:-1]
    return None


def _key_path(following: _Code) -> KeyPath:
    match following:
        case [key, use, *rest] if key.opname in _CONSTANTS and _is_subscript(use):
            return (key.argval, *_key_path(rest)) if type(key.argval) in (str, int) else ()
        case [method, *arguments] if method.opname in _ATTRIBUTE_LOADS and method.argval == "get":
            return (text,) if (text := _text_argument(arguments)) else ()
    return ()


def _constant_attribute(arguments: _Code) -> str | None:
    """The name, for arguments such as `(self.layer, "bias", None)`."""
    return _text_argument(list(dropwhile(lambda x: x.opname in _ATTRIBUTE_LOADS, arguments[1:])))


def _text_argument(arguments: _Code) -> str | None:
    """A call's last arguments, if they are a constant string and perhaps a constant default."""
    constants = list(takewhile(lambda x: x.opname in _CONSTANTS, arguments[:2]))
    is_complete = [x.opname for x in arguments[len(constants) :][:1]] == ["CALL"]
    text = constants[0].argval if constants and is_complete else None
    return text if type(text) is str else None


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or (
        instruction.opname == "BINARY_OP" and instruction.argrepr == "[]"
    )
