"""Runs the examples in a page of Markdown, as a reader would."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]

DOCTEST = (ROOT / "tests/scripts/doctest_page.py").read_text()


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def save(code, folder):
    """Write a block to the file that its first line names, if it names one."""
    if named := re.match(r"# (\S+\.py)(, at the end)?\n", code):
        with (folder / named[1]).open("a" if named[2] else "w") as file:
            file.write(code)


def run(*command, folder, env, stdin=""):
    done = subprocess.run(
        command, cwd=folder, env=env, input=stdin, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow(examples, folder, env):
    """Do what the blocks say, and return what the shell commands printed."""
    printed, session = "", []
    for language, code in [*examples, ("end", "")]:
        if language == "pycon":
            session.append(code)
            continue
        if session:
            shell = ("python", "manage.py", "shell", "--no-imports", "--command", DOCTEST)
            run(*shell, folder=folder, env=env, stdin="\n".join(session))
            session = []
        if language == "sh":
            printed += run("bash", "-eo", "pipefail", "-c", code, folder=folder, env=env)
        else:
            save(code, folder)
    return printed
