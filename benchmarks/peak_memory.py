"""Runs a management command, and then writes its peak memory in MiB to standard error."""

import sys
from pathlib import Path

from django.core.management import execute_from_command_line


def peak_mib() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


if __name__ == "__main__":
    execute_from_command_line()
    print(peak_mib(), file=sys.stderr)
