"""The science checks and the benchmarks use phenoz as a user does, apart from its kernels."""

import ast
import os
import re
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = [ROOT / "validation", ROOT / "benchmarks"]
SCRIPTS = [
    path
    for folder in FOLDERS
    for path in sorted(folder.rglob("*.py"))
    if not any(part.startswith(".") for part in path.relative_to(folder).parts)
]
#: This runs in the other codes' own environment.
PEER = ROOT / "benchmarks/som_speed_peer.py"
PLUMBING = re.compile(r"phenoz\.(cli|commands|config|pipeline|report|results|runtime)\b")
#: The kernels, and what lays out the input of the GPU's.
KERNEL = re.compile(
    r"phenoz\.(simd|\w+\.kernels|clustering\.gpu_\w+)\."
    r"|phenoz\.clustering\.importance\.(TILE|WeighingProblem)$"
)
TEST_MODULES = {"tests", *(path.stem for path in (ROOT / "tests").glob("*.py"))}


def imported(tree):
    """Yield the name that each import binds, what it stands for, and what is imported."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield alias.asname or top, alias.name if alias.asname else top, alias.name
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                yield alias.asname or alias.name, name, name


def is_module(name):
    try:
        return find_spec(name) is not None
    except ModuleNotFoundError:
        return False


def names_used(tree):
    """Return the full names of what is imported from phenoz, or taken from one of its modules."""
    imports = [each for each in imported(tree) if each[2].partition(".")[0] == "phenoz"]
    bound = {local: meaning for local, meaning, _ in imports}

    def full_name(node):
        if isinstance(node, ast.Name):
            return bound.get(node.id)
        if isinstance(node, ast.Attribute) and (owner := full_name(node.value)):
            return f"{owner}.{node.attr}" if is_module(owner) else None
        return None

    return {name for *_, name in imports} | set(map(full_name, ast.walk(tree))) - {None}


def is_public(name):
    """Return whether `name` is in a module's `__all__`, or is a module that has one."""
    if PLUMBING.match(name):
        return False
    if is_module(name) and hasattr(import_module(name), "__all__"):
        return True
    module, _, last = name.rpartition(".")
    return is_module(module) and last in getattr(import_module(module), "__all__", ())


def private_names(source):
    names = names_used(ast.parse(source))
    return sorted(name for name in names if not (KERNEL.match(name) or is_public(name)))


def uses_of_tests(source):
    """Return the modules of tests/ that are imported, and any text that is a path into it."""
    tree = ast.parse(source)
    modules = {name.partition(".")[0] for *_, name in imported(tree)}
    local = {path.stem for folder in FOLDERS for path in folder.iterdir()}
    texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    paths = [text for text in texts if re.fullmatch(r"(\S*/)?tests(/\S*)?", str(text))]
    return sorted(modules & TEST_MODULES - local) + paths


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_scripts_use_public_names_and_nothing_of_the_tests(script):
    source = script.read_text("utf-8")
    assert private_names(source) == []
    assert uses_of_tests(source) == []


@pytest.mark.parametrize(
    ("source", "private"),
    [
        ("import phenoz; phenoz.run; phenoz.Results.open", None),
        ("from phenoz import matter; matter.growth", None),
        ("from phenoz.calibration import WideMap", None),
        ("from phenoz.som.kernels import reference", None),
        ("from phenoz.calibration.maps import WideMap", "phenoz.calibration.maps.WideMap"),
        ("from phenoz.calibration import maps", "phenoz.calibration.maps"),
        ("from phenoz import calibration as c; c.maps", "phenoz.calibration.maps"),
        ("import phenoz; phenoz.pipeline", "phenoz.pipeline"),
        ("from phenoz.nz import np", "phenoz.nz.np"),
        ("from phenoz.nowhere import run", "phenoz.nowhere.run"),
        ("def late():\n from phenoz.commands.run import run", "phenoz.commands.run.run"),
    ],
)
def test_a_private_name_is_noticed(source, private):
    assert private_names(source) == ([private] if private else [])


def test_a_use_of_the_tests_is_noticed():
    assert uses_of_tests("from surveys import Survey") == ["surveys"]
    assert uses_of_tests("sys.path.append(str(ROOT / 'tests'))") == ["tests"]
    assert uses_of_tests("import harness; 'Two tests of the maps'") == []


@pytest.mark.slow
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_script_imports(folder):
    modules = [
        ".".join(path.relative_to(folder).with_suffix("").parts)
        for path in SCRIPTS
        if path.is_relative_to(folder) and path != PEER
    ]
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-c", f"import {', '.join(modules)}"],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
