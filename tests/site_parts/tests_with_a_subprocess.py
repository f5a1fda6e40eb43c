import subprocess
import sys

from django.test import SimpleTestCase

from django_snowflake import decode, next_id, status


class Both(SimpleTestCase):
    def test_it(self):
        theirs = subprocess.check_output([sys.executable, "-m", "django", "snowflake", "new"])
        assert decode(next_id()).worker_id != decode(theirs.decode()).worker_id
        assert status().mode == "memory"
