"""The reports that users are given: results that print as text and display as HTML."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..model.changes import Change
from ..model.results import CheckResult, RunResult
from ..runtime.imports import OwnImports


class _Shown:
    """Prints and displays a result. The views load when they are first used."""

    def _whole(self) -> CheckResult:
        raise NotImplementedError

    def _label(self) -> str:
        raise NotImplementedError

    # IPython looks no further for `_repr_pretty_` than the class that defines `__repr__`.
    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._label()}>"

    def __str__(self) -> str:
        with OwnImports():
            from ..report.views import terminal

        return terminal.text(self._whole())

    def _repr_html_(self) -> str:
        with OwnImports():
            from ..report.views import html

        return html.cell(self._whole())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class RunReport(_Shown, RunResult):
    """The report on one run."""

    def _label(self) -> str:
        culprit = f", {self.findings[0].culprit!r}" if self.findings else ""
        return f"{self.path!r}: {self.verdict}{culprit}"

    def _whole(self) -> CheckResult:
        return CheckResult((self,))


@dataclass(frozen=True, repr=False)
class Report(_Shown, CheckResult):
    """The report on some runs, the worst of which comes first."""

    runs: tuple[RunReport, ...]

    def _label(self) -> str:
        count = len(self.runs)
        return f"{count} run{'s' * (count != 1)}: {self.verdict}"

    def _whole(self) -> CheckResult:
        return self


class ChangeReport(Change):
    """The comparison of two runs."""

    def __repr__(self) -> str:
        return f"<ChangeReport of {self.before.path!r} and {self.after.path!r}: {self.outcome}>"

    def __str__(self) -> str:
        with OwnImports():
            from ..report.views import terminal

        return terminal.change_text(self)

    def _repr_html_(self) -> str:
        with OwnImports():
            from ..report.views import html

        return html.change_cell(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
