"""Programs that a release exported load under this version, and give the values that they gave."""

from pathlib import Path

import pytest
import torch
from torch.export.passes import move_to_device_pass

import torch_keel  # noqa: F401  (It registers torch.ops.keel.)

RELEASES = [path.parent for path in sorted(Path(__file__).parent.glob("exported/*/values.pt"))]
PROGRAMS = [path for release in RELEASES for path in sorted(release.glob("*.pt2"))]


def schemas_of(release):
    return [torch._C.parse_schema(line) for line in (release / "schemas.txt").open()]


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_program_gives_the_same_values(site, path):
    inputs, want = torch.load(path.with_name("values.pt"))[path.stem]
    program = move_to_device_pass(torch.export.load(path), site)
    got = program.module()(*(tensor.to(site) for tensor in inputs))
    torch.testing.assert_close(got, want, rtol=1e-5, atol=1e-4, check_device=False)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_the_programs_call_every_operator_of_their_release(release):
    programs = [torch.export.load(path) for path in release.glob("*.pt2")]
    called = {str(node.target) for program in programs for node in program.graph.nodes}
    # An operator that returns no tensor is never in a graph.
    defined = {
        f"{schema.name.replace('::', '.')}.{schema.overload_name or 'default'}"
        for schema in schemas_of(release)
        if str(schema.returns[0].type) == "Tensor"
    }
    assert "keel._transform.default" in defined
    assert defined <= called


def test_the_schemas_of_every_release_still_hold():
    released = [schema for release in RELEASES for schema in schemas_of(release)]
    assert released
    for schema in released:
        current = torch._C._get_schema(schema.name, schema.overload_name)
        assert current.is_backward_compatible_with(schema), schema
