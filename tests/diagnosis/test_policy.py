"""The policy and the manual agree."""

import re

from support import ROOT

from sacred_guard.diagnosis import policy

UNITS = {"": 1, "%": 0.01, "h": 3_600, "days": 86_400, "MB": 1e6, "GB": 1e9}


def test_every_number_in_the_manual_is_the_one_that_is_used():
    page = (ROOT / "docs/verdicts.md").read_text(encoding="utf-8")
    tables = page.partition("## During the run")[0]
    stated = {}
    for names, values in re.findall(r"^\| (`[A-Z_]+`.*?) \| (.*?) \|", tables, re.M):
        for name, value in zip(re.findall(r"\w+", names), values.split(", ")):
            figure, unit = re.fullmatch(r"([\d.,]+) ?(.*)", value).groups()
            stated[name] = float(figure.replace(",", "")) * UNITS[unit]
    assert stated and stated == {name: getattr(policy, name) for name in stated}
