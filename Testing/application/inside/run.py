"""Runs the tests of this folder inside Slicer. Arguments: a JSON file for the outcomes, then parts of tests' names."""

import json
import sys
import unittest
from pathlib import Path

import slicer

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE), str(HERE.parents[1])]


def main(report=None, *names):
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{name}*" for name in names] or None
    suite = loader.discover(str(HERE), "check_*.py")
    outcomes = {test._testMethodName: "" for module in suite for case in module for test in case}
    result = unittest.TextTestRunner(sys.__stdout__, verbosity=2).run(suite)
    for test, text in result.failures + result.errors:
        outcomes[getattr(test, "test_case", test)._testMethodName] += f"{test}\n{text}"
    if report:
        Path(report).write_text(json.dumps(outcomes))
    return 0 if result.wasSuccessful() and result.testsRun else 1


if __name__ == "__main__":
    slicer.util.exit(main(*sys.argv[1:]))
