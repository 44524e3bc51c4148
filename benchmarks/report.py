"""Results as tables, and as the generated part of docs/performance.md."""

import importlib.metadata
import json
import os
import platform
import re
import statistics
import subprocess
from pathlib import Path

from chart import chart
from contenders import CONTENDERS, HAND_WRITTEN, HERE, ROOT
from goals import GAINS, GOALS, Gain, Goal, Results
from rows import FIGURES

PAGE = ROOT / "docs/performance.md"
OURS = "Ferrule, "
GENERATED = re.compile(r"(?<=<!-- make bench-docs -->\n).*(?=<!-- end -->)", re.DOTALL)


def tables(results: Results) -> str:
    parts = {
        "The range": gains_range(results),
        "Python": python_table(results),
        "Rust, C and Perl": hand_written_table(results),
        "Other targets, where more is better": goals_table([it for it in GOALS if it.at_least], results),
        "Other targets, where less is better": goals_table([it for it in GOALS if not it.at_least], results),
        "The figures behind them": figures_table(results),
    }
    return "\n\n".join(f"### {title}\n\n{table}" for title, table in parts.items() if table)


def gains_range(results: Results) -> str:
    lines = []
    for server in ("def", *HAND_WRITTEN):
        gains = sorted((ratios[server], gain.title) for gain in GAINS if server in (ratios := gain.ratios(results)))
        if len(gains) > 1:
            worst, best = (f"{number(ratio)} ({title})" for ratio, title in (gains[0], gains[-1]))
            lines.append(
                [CONTENDERS[server].label, worst, number(statistics.median(ratio for ratio, _ in gains)), best]
            )
    return _table(["mcp's CPU time, divided by that of", "Worst row", "Median", "Best row"], lines)


def python_table(results: Results) -> str:
    lines = []
    for gain in GAINS:
        if (ratio := gain.ratios(results).get("def")) is not None:
            costs = [_cell(results[gain.figure].get(server)) for server in ("mcp", "def", "floor")]
            lines.append([gain.title, *costs, number(ratio), f"{gain.target:g}", _gain_verdict(gain, results, ["def"])])
    return _table(["One call, Python", "mcp, µs", "def, µs", "Floor, µs", "Gain", "Target", "Holds"], lines)


def hand_written_table(results: Results) -> str:
    lines = []
    for gain in GAINS:
        if (ratios := gain.ratios(results)).keys() & HAND_WRITTEN:
            costs = results[gain.figure]
            floors = [costs["mcp"] / costs[it] if it in costs else None for it in ("rust-floor", "perl-floor")]
            gains = map(_cell, [*map(ratios.get, HAND_WRITTEN), *floors])
            lines.append([gain.title, *gains, _gain_verdict(gain, results, HAND_WRITTEN)])
    return _table(
        ["One call, gain", "Rust", "C", "Perl", "Gain of Rust's floor", "Gain of Perl's floor", "Holds"], lines
    )


def figures_table(results: Results) -> str:
    def cell(figures: dict[str, float], *, is_ours: bool) -> str:
        labels = {server: CONTENDERS[server].label for server in CONTENDERS if server in figures}
        shown = {server: label for server, label in labels.items() if label.startswith(OURS) == is_ours}
        return " · ".join(f"{label.removeprefix(OURS)} {number(figures[server])}" for server, label in shown.items())

    lines = [
        [title, cell(results[name], is_ours=True), cell(results[name], is_ours=False)]
        for name, title in FIGURES.items()
        if name in results
    ]
    return _table(["Figure", "Ferrule", "Others"], lines)


def goals_table(goals: list[Goal], results: Results) -> str:
    lines = []
    for goal in goals:
        if ratios := goal.ratios(results):
            bound = f"at least {goal.at_least:.3g}" if goal.at_least else f"at most {goal.at_most:.3g}"
            measured = ", ".join(f"{number(ratio)} ({server})" for server, ratio in ratios.items())
            missed = [server for server, ratio in ratios.items() if not goal.holds(ratio)]
            lines.append([goal.title, bound, measured, _verdict(missed)])
    return _table(["Ratio", "Target", "Measured", "Holds"], lines)


def write_docs(results: Results, rounds: int) -> None:
    parts = [tables(results), f"Measured with `ROUNDS={rounds}` on {_conditions()}"]
    PAGE.write_text(GENERATED.sub(lambda _: "\n" + "\n\n".join(parts) + "\n\n", PAGE.read_text()))
    PAGE.with_suffix(".svg").write_text(chart(results, number))


def number(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def _cell(value: float | None) -> str:
    return "" if value is None else number(value)


def _gain_verdict(gain: Gain, results: Results, servers: list[str]) -> str:
    ratios = gain.ratios(results)
    short = [server for server in servers if server in ratios and not gain.holds(server, ratios[server])]
    missed = [server for server in short if not gain.is_near_floor(server, results)]
    return f"near the floor ({', '.join(short)})" if short and not missed else _verdict(missed)


def _verdict(missed: list[str]) -> str:
    return f"**no** ({', '.join(missed)})" if missed else "yes"


def _table(head: list[str], lines: list[list[str]]) -> str:
    if not lines:
        return ""
    widths = [max(map(len, column)) for column in zip(head, *lines, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in [head, rule, *lines])


def _conditions() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    typescript = json.loads((HERE / "peers/node/package.json").read_text())["dependencies"]
    crates = dict(re.findall(r'name = "(.*)"\nversion = "(.*)"', (HERE / "peers/rust/Cargo.lock").read_text()))
    versions = {
        "CPython": platform.python_version(),
        "Node": subprocess.check_output(["node", "--version"], text=True).strip("v\n"),
        "Rust": subprocess.check_output(["rustc", "--version"], text=True).split()[1],
        **{name: importlib.metadata.version(name) for name in ("mcp", "fastmcp", "uvicorn")},
        "@modelcontextprotocol/server": typescript["@modelcontextprotocol/server"],
        **{name: crates[name] for name in ("rmcp", "hyper")},
    }
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    kernel = platform.release().partition("-")[0]
    return f"{models[0]}, {os.cpu_count()} cores, {memory:.0f} GiB, Linux {kernel}.\n{software}."
