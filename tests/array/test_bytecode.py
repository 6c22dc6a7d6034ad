"""Which names a function reads. Python's instructions differ by version, so each form is listed."""

import pytest

from vkengine.array.captures.bytecode import reads_of


def reads(body):
    exec(f"def function(self, other, x):\n global n\n {body}", scope := {})
    return reads_of(scope["function"].__code__)


@pytest.mark.parametrize(
    "body",
    [
        "n += 1",
        "n = n + 1",
        "self.n += 1",
        "self.n = self.n + 1",
        "self.inner.n += x.size",
        "n[0] += 1",
        "self.n[x.shape] += 1",
        "n['a'] = n['a'] + 1",
        "n.append(len(n))",
        "self.n.add(x.shape)",
    ],
)
def test_what_is_only_updated_is_not_read(body):
    assert "n" not in reads(body)


@pytest.mark.parametrize(
    ("body", "paths"),
    [
        ("n += 1; return x * n", {()}),
        ("return x * (n := n + 1)", {()}),
        ("self.n = y = self.n + 1; return y", {()}),
        ("other.n = self.n * x", {()}),
        ("other.n += self.n", {()}),
        ("other.n.append(self.n * x)", {()}),
        ("other.n[0] = self.n", {()}),
        ("x[0] = n.pop()", {()}),
        ("return [y * n for y in x]", {()}),
        ("return getattr(self.inner, 'n', None)", {()}),
        ("return n['a'][0] + n[-1] + n.get('b', 1)", {("a", 0), (-1,), ("b",)}),
        ("return n['a' + x] + n.get('a' + x)", {()}),
    ],
)
def test_what_is_read(body, paths):
    assert reads(body)["n"] == paths
