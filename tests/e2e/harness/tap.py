"""A pytest plugin that reports in TAP, for prove."""

import os
import sys


class TapReporter:
    def __init__(self, descriptor):
        os.set_inheritable(descriptor, False)
        self.count, self.out = 0, os.fdopen(descriptor, "w")

    def _report(self, passed, name, report):
        self.count += 1
        name = name.replace("#", "?")
        if report.skipped and hasattr(report, "wasxfail"):  # a strict one that passes is a failure instead
            print(f"not ok {self.count} - {name} # TODO {report.wasxfail}", file=self.out, flush=True)
            return
        print(f"{'ok' if passed else 'not ok'} {self.count} - {name}", file=self.out, flush=True)
        if not passed:
            sections = [f"--- {title}\n{text[-4000:]}" for title, text in report.sections]
            for line in "\n".join([f"FAILED {name}", report.longreprtext, *sections]).splitlines():
                print(f"# {line}", file=sys.__stderr__, flush=True)
            if summary := os.environ.get("PADDOCK_FAILURES"):
                marked = [line for line in report.longreprtext.splitlines() if line.startswith((">", "E "))]
                with open(summary, "a") as file:
                    file.write("".join(f"# {line[:240]}\n" for line in [f"FAILED {name}", *marked[:8]]))

    def pytest_collectreport(self, report):
        if not report.passed:
            self._report(False, report.nodeid, report)

    def pytest_runtest_logreport(self, report):
        """A skip counts as a failure: a missing prerequisite must be seen."""
        if report.when == "call":
            self._report(report.passed, report.nodeid, report)
        elif not report.passed:
            self._report(False, f"{report.nodeid} ({report.when})", report)

    def pytest_sessionfinish(self):
        print(f"1..{self.count}", file=self.out, flush=True)
