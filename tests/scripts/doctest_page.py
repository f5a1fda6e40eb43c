"""Runs in the reader's shell, on a page from standard input. No ID or time comes twice."""

import doctest
import re
import sys


class Checker(doctest.OutputChecker):
    def check_output(self, want, got, flags):
        want, got = (re.sub(r"\b\d{19}\b|(?<=datetime\()[\d, ]+", "*", t) for t in (want, got))
        return super().check_output(want, got, flags)


test = doctest.DocTestParser().get_doctest(sys.stdin.read(), {}, "page", None, 0)
runner = doctest.DocTestRunner(Checker(), False, doctest.NORMALIZE_WHITESPACE)
sys.exit(runner.run(test).failed)
