"""sha256sum, minisign, osslsigncode and securesystemslib each accept ours and refuse a forgery."""

import base64
import hashlib
import json
import unittest

from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from release import PASSWORD, flip_a_bit, must, release, run, tool


class Signatures(unittest.TestCase):
    def test_sha256sum(self) -> None:
        check = ["sha256sum", "--check", "--strict", "SHA256SUMS"]
        for folder in ["out", "unpacked"]:
            for victim in ["bin/cublas64_12.dll", "manifest.json"]:
                copy = release().copy(folder)
                must(*check, cwd=copy)
                flip_a_bit(copy / victim)
                refused = run(*check, cwd=copy)
                self.assertEqual(refused.returncode, 1)
                self.assertIn(f"{victim}: FAILED", refused.stdout)

    def test_minisign(self) -> None:
        signed = [
            ("out", "SHA256SUMS"),
            ("unpacked", "SHA256SUMS"),
            ("out", release().archive.name),
        ]
        for folder, name in signed:
            copy = release().copy(folder)
            check = ["minisign", "-V", "-p", str(release().home / "release.pub"), "-m", name]
            must(*check, cwd=copy)
            flip_a_bit(copy / name)
            self.assertIn("verification failed", run(*check, cwd=copy).stderr)

    def test_minisign_signs_with_our_key_and_we_check_it(self) -> None:
        stack = release().copy("unpacked")
        home = stack.parent
        must(*tool("keygen", "ours.key"), cwd=home)
        sign = ["minisign", "-S", "-s", "ours.key", "-m", "unpacked/SHA256SUMS"]
        for prehashed_or_legacy in [[], ["-l"]]:
            must(*sign, *prehashed_or_legacy, cwd=home, typed=f"{PASSWORD}\n")
            must(*tool("verify", stack, "--public-key", "ours.pub"), cwd=home)

    def test_we_sign_with_an_encrypted_key_of_minisign(self) -> None:
        home = release().copy("unpacked").parent
        generate = ["minisign", "-G", "-s", "theirs.key", "-p", "theirs.pub"]
        must(*generate, cwd=home, typed=f"{PASSWORD}\n{PASSWORD}\n")
        must(*tool("dist", "--out", "out", "--key", "theirs.key"), cwd=home)
        must("minisign", "-V", "-p", "theirs.pub", "-m", "out/SHA256SUMS", cwd=home)

    def test_osslsigncode(self) -> None:
        copy = release().copy("unpacked")
        check = ["osslsigncode", "verify", "-CAfile", str(release().home / "code.crt"), "-in"]
        for name in ["shimforge.exe", "bin/cublas64_12.dll", "bin/nvcuda.dll"]:
            must(*check, name, cwd=copy)
            flip_a_bit(copy / name)
            refused = run(*check, name, cwd=copy)
            self.assertEqual(refused.returncode, 1)
            self.assertIn("MISMATCH", refused.stdout)

    def test_securesystemslib(self) -> None:
        public = base64.b64decode((release().home / "release.pub").read_text().split()[-1])
        key_id = public[2:10][::-1].hex().upper()
        key = SSlibKey(key_id, "ed25519", "ed25519", {"public": public[10:].hex()})
        text = release().archive.with_suffix(".intoto.jsonl").read_text()
        envelope = Envelope.from_dict(json.loads(text))
        self.assertEqual(list(envelope.verify([key], 1)), [key_id])

        statement = json.loads(envelope.payload)
        self.assertEqual(statement["_type"], "https://in-toto.io/Statement/v1")
        self.assertEqual(statement["predicateType"], "https://slsa.dev/provenance/v1")
        for subject in statement["subject"]:
            folder = "out" if subject["name"].endswith(".zip") else "unpacked"
            digest = hashlib.sha256((release().home / folder / subject["name"]).read_bytes())
            self.assertEqual(subject["digest"], {"sha256": digest.hexdigest()})
        resolved = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
        self.assertIn("zluda.zip", [dependency["name"] for dependency in resolved])

        envelope.payload = envelope.payload.replace(b"gfx1200", b"gfx1201")
        with self.assertRaises(VerificationError):
            envelope.verify([key], 1)
