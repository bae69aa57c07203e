"""What a program can rely on in corrnb, as lines of text, and which of those lines no longer hold.

Run as a script, it prints the lines of the checkout in PYTHONPATH. README.md says more.
"""

import argparse
import importlib
import json
import re
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from unittest.mock import patch

import griffe

import corrnb
from corrnb.cli.main import main
from corrnb.settings.values import Settings

ROOT = Path(corrnb.__file__).parents[1]
MODULES = ("corrnb", "corrnb.export", "corrnb.explorer", "corrnb.collect", "corrnb.vqa", "corrnb.probe")
PROTOCOLS = {"__call__", "__len__", "__getitem__", "__iter__", "__enter__", "__exit__"}
RESULTS = {"Probe", "Measurement"}  # Classes that programs are given, and never make.
CONSTANT = griffe.Attribute("constant")


@cache
def _package():
    return griffe.load("corrnb", search_paths=[ROOT], try_relative_path=False)


def _defined_at(path):
    found = _package().modules_collection[path]
    return found.final_target if found.is_alias else found


def _fetched(module, name):
    """A module's name is fetched as a program fetches it, since griffe cannot follow a lazy one."""
    value = getattr(importlib.import_module(module), name)
    return _defined_at(f"{value.__module__}.{value.__name__}") if callable(value) else CONSTANT


def _classes_given_by(member):
    """Our classes that a function returns or an attribute holds, alone or in a container."""
    annotation = member.returns if member.is_function else member.annotation
    parts = annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ()
    paths = [part.canonical_path for part in parts if isinstance(part, griffe.ExprName)]
    return [found for found in (_defined_at(path) for path in paths if path.startswith("corrnb.")) if found.is_class]


def _members(member):
    """What can follow it, or its result, after a dot."""
    classes = [member] if member.is_class else _classes_given_by(member)
    return {
        name: inner.final_target if inner.is_alias else inner
        for one in classes
        for name, inner in sorted(one.all_members.items())
        if not name.startswith("_") or name in PROTOCOLS
    }


def _default(parameter, function):
    """A default by its value, so that its constant may be renamed. One that is no plain value is `...`."""
    if parameter.default is None or isinstance(parameter.default, str):
        return parameter.default
    value = eval(str(parameter.default), vars(importlib.import_module(function.module.path)))
    return repr(value) if isinstance(value, str | int | float | tuple | None) else "..."


def _arguments(member):
    """Its arguments in brackets, without their types, or nothing where programs do not call it."""
    if member.is_attribute or member.name in RESULTS:
        return ""
    function = member.all_members.get("__init__", griffe.Function("f")) if member.is_class else member
    function = function.final_target if function.is_alias else function
    given = (one for one in function.parameters if one.name != "self")
    bare = [griffe.Parameter(one.name, kind=one.kind, default=_default(one, function)) for one in given]
    return griffe.Function("f", parameters=griffe.Parameters(*bare)).signature().removeprefix("f")


def _code(notebook, tag=None):
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    cells = [cell for cell in cells if cell["cell_type"] == "code" and tag in (None, *cell["metadata"].get("tags", []))]
    return "\n".join("".join(cell["source"]) for cell in cells)


def _parser(*command):
    """The parser that answers `--help`."""
    with patch.object(argparse.ArgumentParser, "print_help", autospec=True) as asked, suppress(SystemExit):
        main([*command, "--help"])
    return asked.call_args.args[0]


def names():
    """The public names with all members of what they are or return. Beyond those, what users were shown."""
    shown = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    waiting = []
    for module in MODULES:
        with suppress(ModuleNotFoundError):
            public = importlib.import_module(module).__all__
            waiting += [(f"{module}:{name}", _fetched(module, name), True) for name in public]
    if "corrnb init" in commands():  # It gives users copies of these notebooks, which must go on running.
        copied = "\n".join(_code(ROOT / f"nbs/{name}.ipynb") for name in ("build", "explore", "vqa", "probe"))
        shown += copied
        for module, imported in sorted(set(re.findall(r"^from (corrnb\S*) import (.+)", copied, re.M))):
            waiting += [(f"{module}:{name}", _fetched(module, name), False) for name in imported.split(", ")]
    seen = set()
    for path, member, whole in waiting:
        yield f"{path}{_arguments(member)}"
        for name, inner in _members(member).items():
            if inner.path not in seen and (whole or re.search(rf"\.{name}\b", shown)):
                seen.add(inner.path)
                waiting.append((f"{path}.{name}", inner, False))


def commands(*command):
    """Each command, and each of its flags, alone and with what it takes."""
    words = " ".join(["corrnb", *command])
    yield words
    place = 0
    for action in _parser(*command)._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name in action.choices:
                yield from commands(*command, name)
            continue
        place += not action.option_strings
        several = action.nargs in ("+", "*") or isinstance(action, argparse._AppendAction)
        for flag in action.option_strings or [f"argument-{place}"]:
            yield f"{words} {flag}" if action.nargs == 0 else f"{words} {flag} VALUE"
            yield from (f"{words} {flag} may be {choice}" for choice in action.choices or ())
            if several:
                yield f"{words} {flag} SEVERAL"


def parameters():
    for notebook in sorted(ROOT.glob("nbs/*.ipynb")):
        defaults = {}
        exec(_code(notebook, "parameters"), {}, defaults)
        defaults.pop("__annotations__", None)
        yield from (f"papermill {notebook.name} -p {name} {value!r}" for name, value in defaults.items())


def settings():
    return [f"setting {name} = {value!r}" for name, value in asdict(Settings()).items()]


def _as_module(arguments):
    return griffe.visit("call", filepath=None, code=f"def f{arguments}: ..." if arguments else "f = 0")


def _faults_of_name(line):
    module, path, arguments = re.fullmatch(r"([\w.]+):([\w.]+)(.*)", line).groups()
    first, *others = path.split(".")
    try:
        member = _fetched(module, first)
        for name in others:
            member = _members(member)[name]
    except (ImportError, AttributeError, KeyError):
        return [f"{module}:{path} is gone"]
    changes = griffe.find_breaking_changes(_as_module(arguments), _as_module(_arguments(member)))
    return [f"{line} is now {_arguments(member) or 'not called'}: {change.kind.value}" for change in changes]


def broken(lines):
    """A sentence for each of these lines that does not hold today."""
    today = {*commands(), *parameters(), *settings()}
    with_choices = {line.partition(" may be ")[0] for line in today if " may be " in line}
    faults = []
    for line in lines:
        if re.match(r"[\w.]+:", line):
            faults += _faults_of_name(line)
        elif " may be " in line and line.partition(" may be ")[0] not in with_choices:
            continue  # The flag now takes any value. Its own line says whether it is still there.
        elif line.startswith("papermill proof.ipynb") and line.split()[:4] in [one.split()[:4] for one in today]:
            continue  # The proof keeps its parameters. Their defaults are the design of today's experiment.
        elif line not in today:
            faults.append(f"{line} is gone or changed")
    return faults


if __name__ == "__main__":
    print(*names(), *commands(), *parameters(), *settings(), sep="\n")
