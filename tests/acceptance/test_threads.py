"""Many threads on each source. It needs only Django, so that a free-threaded Python can run it."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "scripts/many_threads.py"


class Threads(unittest.TestCase):
    def issue(self, options, testing=""):
        with tempfile.TemporaryDirectory() as folder:
            options = json.dumps(options | {"LEASE_TIMEOUT": 30, "TICKET_BLOCK": 1000})
            output = subprocess.check_output(
                [sys.executable, SCRIPT, folder, options, testing],
                env=os.environ | {"DJANGO_SETTINGS_MODULE": ""},
            )
        return json.loads(output)

    def test_leased(self):
        expected = {"ids": [400_000] * 2, "tickets": [80_000] * 2, "ascending": True}
        assert self.issue({"LEASE_TTL": 1}) == expected

    def test_fixed(self):
        expected = {"ids": [400_000] * 2, "tickets": [80_000] * 2, "ascending": True}
        assert self.issue({"WORKER_ID": 7}) == expected

    def test_under_a_projects_tests(self):
        result = self.issue({}, "yes")
        assert (result["ids"], result["tickets"]) == ([80_000] * 2, [16_000] * 2)

    def test_public_ids(self):
        script = SCRIPT.with_name("public_ids_on_threads.py")
        assert int(subprocess.check_output([sys.executable, script])) == 40_000
