import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest.mock import Mock

import refund

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("TEST_BINARY", ROOT / "target/debug/remit")


class RefundTest(unittest.TestCase):
    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        listeners = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"]
        command = [BINARY, "serve", *listeners, "--log-format", "json", "--bundle", ROOT / "examples/shop"]
        self.server = self.enterContext(subprocess.Popen(command, cwd=folder, env={}, stderr=subprocess.PIPE))
        self.addCleanup(self.server.kill)
        ready = next(json.loads(line) for line in self.server.stderr if b'"ready"' in line)
        self.port = int(ready["grpc"].rpartition(":")[2])
        self.key_file = Path(folder, "remit-data/admin.key")
        self.key = self.key_file.read_text().strip()
        self.channel = self.enterContext(refund.connect(self.port))

    def assert_refused(self, key, amount, message):
        tool = Mock()
        with self.assertRaisesRegex(refund.Refused, message):
            refund.Guard(self.channel, key, "finance-agent").call("refund_customer", tool, {"amount": amount})
        tool.assert_not_called()

    def test_the_example_prints_what_the_manual_shows(self):
        for env in ({"REMIT_API_KEY": self.key}, {"REMIT_API_KEY_FILE": self.key_file}):
            command = [sys.executable, refund.__file__, str(self.port)]
            output = subprocess.check_output(command, env=env, text=True, timeout=60)
            self.assertIn(f"```text\n{output}```", (ROOT / "docs/clients.md").read_text())

    def test_a_call_that_needs_approval_does_not_run(self):
        self.assert_refused(self.key, 600, "^APPROVAL_REQUIRED")

    def test_a_wrong_key_fails_closed(self):
        self.assert_refused("wrong", 40, "UNAUTHENTICATED")

    def test_a_server_that_has_gone_fails_closed(self):
        self.server.kill()
        self.server.wait()
        self.assert_refused(self.key, 40, "^UNAVAILABLE")
