"""tools/build_shaders.py, run as a developer runs it, on a small tree of shaders."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tools.build_shaders import read_manifest

TOOL = Path(__file__).parents[2] / "tools/build_shaders.py"

FILES = {
    "manifest.toml": '"math/scale" = [["narrow", "fp16"], []]\n"image/fill" = [[]]\n',
    "common/outer.glsl": '#include "inner.glsl"\n',
    "common/inner.glsl": "const float FACTOR = 2.0;\n",
    "math/scale.comp": """#version 450
#extension GL_GOOGLE_include_directive : require
#include "outer.glsl"
#if NARROW == 1 && FP16 == 1
layout(binding = 0) buffer with_both_features { float x[]; };
#else
layout(binding = 0) buffer without_features { float x[]; };
#endif
void main() { x[0] *= FACTOR; }
""",
    "image/beside.glsl": "const float VALUE = 1.0;\n",
    "image/fill.comp": """#version 450
#extension GL_GOOGLE_include_directive : require
#include "beside.glsl"
layout(binding = 0) buffer Out { float y[]; };
void main() { y[0] = VALUE; }
""",
}
SCALE = {"scale.spv", "scale.narrow.fp16.spv"}
FILL = {"fill.spv"}


class Project:
    def __init__(self, root):
        self.shaders = root / "shaders with spaces"
        self.output = root / "spirv"
        for name, text in FILES.items():
            self.write(name, text)

    def write(self, name, text):
        path = self.shaders / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def build(self):
        command = [sys.executable, TOOL, "--shaders", self.shaders, "--output", self.output]
        return subprocess.run(command, capture_output=True, text=True)

    def outputs(self):
        return {path.name: path.stat().st_mtime_ns for path in self.output.glob("*.spv")}

    def rebuilt(self):
        """Build, and return the names of the files that were written."""
        before = self.outputs()
        result = self.build()
        assert result.returncode == 0, result.stderr
        return {name for name, written in self.outputs().items() if written != before.get(name)}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def built(project):
    assert project.rebuilt() == SCALE | FILL
    return project


def test_features_become_macros_and_names_are_kept(built):
    assert b"with_both_features" in (built.output / "scale.narrow.fp16.spv").read_bytes()
    assert b"without_features" in (built.output / "scale.spv").read_bytes()


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("math/scale.comp", SCALE),
        ("common/inner.glsl", SCALE),
        ("image/beside.glsl", FILL),
        ("common/unused.glsl", set()),
        ("manifest.toml", set()),
    ],
)
def test_an_edit_rebuilds_only_what_it_affects(built, edited, expected):
    built.write(edited, FILES.get(edited, "") + "\n")
    assert built.rebuilt() == expected


def test_a_new_file_that_shadows_an_include_is_noticed(built):
    built.write("math/outer.glsl", "const float FACTOR = 3.0;\n")
    assert built.rebuilt() == SCALE


def test_a_deleted_output_is_rebuilt(built):
    (built.output / "fill.spv").unlink()
    assert built.rebuilt() == FILL


def test_outputs_follow_the_manifest(built):
    built.write("manifest.toml", '"math/scale" = [["narrow"], []]')
    assert built.rebuilt() == {"scale.narrow.spv"}
    assert set(built.outputs()) == {"scale.narrow.spv", "scale.spv"}


@pytest.mark.parametrize(("broken", "line"), [("math/scale.comp", 10), ("common/inner.glsl", 2)])
def test_an_error_names_file_and_line_and_spares_other_shaders(project, broken, line):
    project.write(broken, FILES[broken] + "const float BAD = misspelt;\n")
    result = project.build()
    assert result.returncode == 1
    assert f"{project.shaders / broken}:{line}: 'misspelt' : undeclared" in result.stderr
    assert set(project.outputs()) == FILL


def test_a_broken_shader_leaves_no_old_output_and_fails_until_mended(built):
    built.write("image/beside.glsl", "not GLSL\n")
    assert [built.build().returncode, built.build().returncode] == [1, 1]
    assert set(built.outputs()) == SCALE
    built.write("image/beside.glsl", FILES["image/beside.glsl"])
    assert built.rebuilt() == FILL


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ('"math/scale" = [[]]\n"image/scale" = [[]]', "would both build scale.spv"),
        ('"math/scale" = ["narrow"]', "one list of lower-case features per variant"),
        ('"math/scale" = [["NARROW"]]', "one list of lower-case features per variant"),
        ('"math/scale" = []', "one list of lower-case features per variant"),
        ('\n"math/scale" [[]]', "line 2"),
        ('"math/absent" = [[]]', "absent.comp"),
    ],
)
def test_a_bad_manifest_is_explained(project, manifest, message):
    project.write("manifest.toml", manifest)
    result = project.build()
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_simultaneous_builds_compile_each_variant_once(project):
    with ThreadPoolExecutor() as threads:
        builds = [threads.submit(project.build) for _ in range(2)]
    assert sorted(build.result().stdout.strip() for build in builds) == [
        "Shaders: 0 compiled, 3 up to date, 0 failed.",
        "Shaders: 3 compiled, 0 up to date, 0 failed.",
    ]


def test_float64_needs_no_other_feature_in_any_of_our_shaders():
    """Or a device that has it, but not the other, would quietly get the variant without."""
    variants = read_manifest(TOOL.parents[1] / "shaders")
    double = {x.source.name for x in variants if "float64" in x.features}
    assert {x.source.name for x in variants if x.features == ("float64",)} == double != set()
