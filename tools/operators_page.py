"""Writes docs/operators.md from the converters: `python -m tools.operators_page`."""

from pathlib import Path

import onnx

from vkengine.onnx.converters import registry
from vkengine.onnx.loading import functions

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"

_INTRODUCTION = """\
# ONNX operators

`python -m tools.operators_page` writes this page from the code and the schemas of onnx {version}.
[onnx.md](onnx.md) explains `Session` and has the conformance figures.

An operator works from the opset shown to the newest, with the attributes shown. A model with any
other operator or attribute is refused at load, as are tensors of strings and the formats of
DequantizePacked other than q2_k to q6_k, q4_0 to q8_1, iq4_nl and mxfp4. Inputs listed under
"On the host" decide shapes or control flow: if one depends on data that the GPU computes, each run
waits to read it back.
"""


def page() -> str:
    schemas = onnx.defs.get_all_schemas()
    converted = registry.listed()
    others = sorted((x.domain, x.name) for x in schemas if (x.domain, x.name) not in converted)
    newest = onnx.defs.onnx_opset_version()
    by_body = [key for key in others if functions.schema_with_body(*key, newest)]
    sections = [_INTRODUCTION.format(version=onnx_release())]
    sections += [_table(domain) for domain in sorted({domain for domain, _ in converted})]
    sections.append(_names("Run through ONNX's own function bodies", by_body))
    sections.append(_names("Not supported", [key for key in others if key not in by_body]))
    return "\n".join(sections)


def onnx_release() -> str:
    return ".".join(onnx.__version__.split(".")[:2])


def _table(domain: str) -> str:
    lines = [f"## {domain or 'ai.onnx'}\n", "| Operator | From opset | Attributes | On the host |"]
    lines.append("|---|---|---|---|")
    for (own_domain, name), versions in sorted(registry.listed().items()):
        if own_domain == domain:
            attributes = sorted(
                {key for version in versions.values() for key in version.attributes}
            )
            on_host = versions[max(versions)].inputs_on_host
            lines.append(
                f"| {name} | {min(versions)} | {', '.join(attributes)} | {', '.join(on_host)} |"
            )
    return "\n".join(lines) + "\n"


def _names(heading: str, operators: list[tuple[str, str]]) -> str:
    lines = [f"## {heading}\n"]
    for domain in dict.fromkeys(domain for domain, _ in operators):
        names = ", ".join(name for own_domain, name in operators if own_domain == domain)
        lines.append(f"- {domain or 'ai.onnx'}: {names}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
