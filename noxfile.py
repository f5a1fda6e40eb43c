"""The oldest releases of each version of Django. `make test` runs the newest that Python allows."""

import nox

nox.options.default_venv_backend = "virtualenv"
nox.options.reuse_venv = "yes"
nox.options.download_python = "never"
nox.options.error_on_missing_interpreters = True

PROJECT = nox.project.load_toml("pyproject.toml")


def lowest_versions() -> list[str]:
    """Pin each optional dependency to the lowest version that pyproject.toml allows."""
    extras = PROJECT["project"]["optional-dependencies"].values()
    return [requirement.replace(">=", "==") for extra in extras for requirement in extra]


@nox.session
@nox.parametrize(("python", "django"), [("3.11", "5.2.18"), ("3.12", "6.0.9"), ("3.13", "6.1.2")])
def tests(session: nox.Session, django: str) -> None:
    needed = nox.project.dependency_groups(PROJECT, "test")
    pins = lowest_versions() if django.startswith("5.") else []
    package = ("--editable", ".[drf,ntp,postgres,public]")
    session.install("--no-compile", *package, f"django=={django}", *pins, "mysqlclient", *needed)
    session.run("pytest", "--numprocesses", "4", *session.posargs)


@nox.session(python="3.14t")
def threads(session: nox.Session) -> None:
    """The fast path takes no lock, so it has to hold without the GIL."""
    session.install("--editable", ".[public]")
    session.run(
        "python", "-m", "unittest", "tests.acceptance.test_threads", env={"PYTHON_GIL": "0"}
    )


@nox.session(python="3.11")
def graphene(session: nox.Session) -> None:
    session.install("--editable", ".", "graphene-django")
    session.run("python", "tests/scripts/graphene_schema.py")
