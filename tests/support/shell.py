"""Runs in a site's process: executes the code that it is sent, and answers in JSON."""

import ast
import json
import os
import sys
import traceback

import django

PRELUDE = """
import os, signal, sys, threading, time
from django.db import connection, connections, transaction
from django_snowflake import *
from app.models import *
"""

answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
django.setup()
names = {"__name__": "shell"}
exec(PRELUDE, names)
for line in sys.stdin:
    tree = ast.parse(json.loads(line))
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    try:
        exec(compile(tree, "<test>", "exec"), names)
        expression = ast.fix_missing_locations(ast.Expression(last))
        answer = {"value": eval(compile(expression, "<test>", "eval"), names)}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()}
    print(json.dumps(answer, default=str), file=answers, flush=True)
answers.close()
