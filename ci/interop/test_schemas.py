"""The SBOM against CycloneDX's schema, and manifests against ours."""

import json
import unittest
from pathlib import Path
from typing import Any

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from jsonschema import Draft202012Validator

from release import CHECKOUT, release

REMOVED = object()


def changed(path: Path, place: str, value: object) -> Any:
    """The document in a file, with the value at a place such as `files.0.size` replaced."""
    document = json.loads(path.read_text())
    *above, last = [int(part) if part.isdigit() else part for part in place.split(".")]
    holder = document
    for part in above:
        holder = holder[part]
    if value is REMOVED:
        del holder[last]
    else:
        holder[last] = value
    return document


class Sbom(unittest.TestCase):
    def test_cyclonedx_schema(self) -> None:
        validator = JsonStrictValidator(SchemaVersion.V1_6)
        path = release().home / "unpacked/sbom.cdx.json"
        self.assertEqual(path.read_bytes(), release().archive.with_suffix(".cdx.json").read_bytes())
        self.assertIsNone(validator.validate_str(path.read_text()))
        for place, value in [("components.0.type", "crate"), ("serialNumber", "1")]:
            self.assertIsNotNone(validator.validate_str(json.dumps(changed(path, place, value))))

    def test_every_reference_names_one_component(self) -> None:
        bom = json.loads((release().home / "unpacked/sbom.cdx.json").read_text())
        known = [part["bom-ref"] for part in [bom["metadata"]["component"], *bom["components"]]]
        used = {name for row in bom["dependencies"] for name in [row["ref"], *row["dependsOn"]]}
        self.assertEqual(sorted(used), sorted(known))


class Manifests(unittest.TestCase):
    def setUp(self) -> None:
        schema = json.loads((CHECKOUT / "manifests/manifest.schema.json").read_text())
        Draft202012Validator.check_schema(schema)
        self.validator = Draft202012Validator(schema)
        self.released = release().home / "unpacked/manifest.json"

    def test_real_ones_are_valid(self) -> None:
        built = [release().home / folder / "manifest.json" for folder in ["plain", "out"]]
        for path in [*built, self.released, CHECKOUT / "manifests/default.json"]:
            self.validator.validate(json.loads(path.read_text()))

    def test_zluda_from_source_is_valid(self) -> None:
        zluda = {
            "kind": "source",
            "repository": None,
            "commit": "a" * 40,
            "changes": None,
            "patches": [{"name": "0001.patch", "sha256": "b" * 64}],
            "compiler": "clang 22.1.0",
        }
        self.validator.validate(changed(self.released, "inputs.zluda", zluda))

    def test_damaged_ones_are_not(self) -> None:
        damage: list[tuple[str, object]] = [
            ("schema_version", 2),
            ("target", "macos"),
            ("gfx.0", "navi48"),
            ("host", "a build machine"),
            ("tools.clang", REMOVED),
            ("inputs.source", REMOVED),
            ("inputs.sdk.pins.0.sha256", "A" * 64),
            ("inputs.zluda.kind", "source"),
            ("files.0.path", "../outside.dll"),
            ("files.0.path", "/outside.dll"),
            ("files.0.path", "C:outside.dll"),
            ("files.0.size", -1),
            ("files.0.sha256", "abc"),
            ("files.0.origin", REMOVED),
            ("files.0.origin", {"kind": "prebuilt"}),
            ("release.omitted.0.file.sha256", REMOVED),
            ("release.unsigned", {"shimforge.exe": 1}),
        ]
        for place, value in damage:
            with self.subTest(place=place, value=value):
                self.assertFalse(self.validator.is_valid(changed(self.released, place, value)))
