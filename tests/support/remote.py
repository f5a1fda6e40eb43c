"""The far end of a site's process: it calls the functions that a test sends, and answers in JSON.

A function travels with the globals and the local variables that it names. Those are copies, so
what has to last from one call to the next is put on `kept`.
"""

import json
import os
import pickle
import sys
import traceback
from importlib import import_module
from types import SimpleNamespace

import django


class Kept(SimpleNamespace):
    pass


class App:
    """The site's app/models.py, as in app.Post."""

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module("app.models"), name)


kept = Kept()
app = App()


def serve():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    django.setup()
    for line in sys.stdin:
        try:
            function, args = pickle.loads(bytes.fromhex(line))
            answer = {"value": function(*args)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()}
        print(json.dumps(answer, default=str), file=answers, flush=True)
    answers.close()
