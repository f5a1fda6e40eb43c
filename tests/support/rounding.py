"""The ways in which an ID is rounded, worked out without the package's own arithmetic."""

import json
import subprocess
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal

from .servers import program

SPREADSHEETS = [Context(15, ROUND_DOWN), Context(15, ROUND_HALF_UP)]


def roundings(id_):
    kept = (int(each.create_decimal(id_)) for each in SPREADSHEETS)
    return {int(float(id_)), int(Decimal(repr(float(id_)))), *kept} - {id_}


def hits(ids):
    """The IDs that some other one is rounded to."""
    issued = set(ids)
    assert len(issued) == len(ids) > 0
    return issued & {rounded for id_ in issued for rounded in roundings(id_)}


def node(script, text):
    """Run a script that has `text`, and return the JSON that it prints."""
    script = f"const text = require('fs').readFileSync(0, 'utf8'); {script}"
    return json.loads(subprocess.check_output([program("node"), "-e", script], input=text.encode()))
