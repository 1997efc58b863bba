"""Usage: routes.py FILE ARGUMENT... Runs `anymo ARGUMENT...`, and lists its routes in FILE.

A server does not tell a client which routes it has, so this watches Starlette build them.
"""

import runpy
import sys

from starlette.routing import Mount, Route


def report_each(kind, file):
    construct = kind.__init__

    def construct_and_report(route, *arguments, **options):
        construct(route, *arguments, **options)
        for method in getattr(route, "methods", None) or ["GET"]:
            print(method, route.path_format, file=file, flush=True)

    kind.__init__ = construct_and_report


if __name__ == "__main__":
    with open(sys.argv.pop(1), "w", encoding="utf-8") as listing:
        report_each(Route, listing)
        report_each(Mount, listing)
        runpy.run_module("anymo", run_name="__main__")
