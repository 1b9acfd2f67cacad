"""Finds the user's lines that add to a container or limit its length, by the container's name in their bytecode."""

from __future__ import annotations

import re
from collections import defaultdict
from dis import findlinestarts, get_instructions
from types import CodeType
from typing import Sequence

from .frames import callers_of
from .system import System
from .user_code import UserCode

ADDING = frozenset("append appendleft extend extendleft add update insert setdefault put put_nowait write".split())
WORDS_OF_OPS = {"STORE_SUBSCR": "=[]", "DELETE_SUBSCR": "del[]", "COMPARE_OP": "<>"}
REMOVING = frozenset("pop popleft popitem remove clear del[]".split())


def _words_by_line(code: CodeType, needed: str) -> dict[int, list[str]]:
    """What each line loads, in order, if the code has the name that is needed. A constant begins with a quote, and what
    is stored with an equals sign."""
    if needed not in code.co_names + code.co_varnames + code.co_cellvars + code.co_freevars:
        return {}
    starts, line = dict(findlinestarts(code)), 0
    words: dict[int, list[str]] = defaultdict(list)
    for each in get_instructions(code):
        line = starts.get(each.offset) or line
        if each.opname in WORDS_OF_OPS:
            words[line].append(WORDS_OF_OPS[each.opname])
        elif each.opname == "BINARY_MODULO" or (each.opname, each.argrepr) == ("BINARY_OP", "%"):
            words[line].append("%")
        elif each.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            words[line].append("'" + (each.argval if type(each.argval) is str else ""))
        elif each.opname.startswith(("LOAD", "STORE")):
            names = each.argval if type(each.argval) is tuple else (each.argval,)
            words[line] += [f"={name}" if each.opname.startswith("STORE") else str(name) for name in names]
    return words


def lines_that_add_to(name: str, code: CodeType, keys: Sequence[str] = ()) -> list[int]:
    """As in `name.append(x)`, `name[key] = x` and `name = f(name, x)`. They must have the keys too."""
    def adds(words: list[str]) -> bool:
        after = words[words.index(name) + 1:] if name in words else []
        # The value comes before the container, and the key after it.
        sets_item = "=[]" in after and name in words[1:words.index("=[]") - 1]
        return sets_item or "=" + name in after or any(word in ADDING for word in after)

    return [line for line, words in _words_by_line(code, name).items()
            if adds(words) and all("'" + key in words for key in keys)]


def lines_that_limit(name: str, code: CodeType) -> list[int]:
    """Each compares the container's length, and it or the next line then changes the container."""
    lines = _words_by_line(code, name)

    def changes(words: list[str]) -> bool:
        return name in words and any(word in REMOVING or word in ADDING or word == "=" + name for word in words)

    return [line for line, words in lines.items() if {"len", name, "<>"} <= set(words) and "%" not in words
            and (changes(words) or changes(lines.get(line + 1, [])))]


def lines_that_fill_and_trim(path: str, user_code: UserCode) -> tuple[str, str]:
    """The first only if there is just one such line, among the running functions or else among all."""
    name = re.sub(r"\[.*?\]", "", path).rpartition(".")[2]
    keys = re.findall(r"\['(.*?)'\]", path)
    running = [each.f_code for each in callers_of(System.frame())]
    adding = [(code, line) for code in user_code.all_code() for line in lines_that_add_to(name, code, keys)]
    limits = (user_code.source(code.co_filename, line) for code, _ in adding for line in lines_that_limit(name, code))
    found = [each for each in adding if each[0] in running] or adding
    return user_code.source(found[0][0].co_filename, found[0][1]) if len(found) == 1 else "", next(limits, "")
