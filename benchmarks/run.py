"""Measures Ferrule beside its peers. `make bench` builds the servers and runs this."""

import argparse
import contextlib
import statistics
import sys
from collections import defaultdict

from contenders import CONTENDERS, Failed
from goals import Results
from report import figures_table, goals_table, write_docs
from rows import ROUNDS_FACTOR, ROWS, Row


def measure(row: Row, chosen: list[str], rounds: int, seconds: int) -> Results:
    """The servers take turns, so that a change in the machine's speed falls on all alike."""
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with contextlib.ExitStack() as stack:
        turns = [(server, stack.enter_context(row.start(server))) for server in row.servers if server in chosen]
        for warming_up in [True] + [False] * rounds:
            for server, sample in turns:
                try:
                    figures = sample(seconds)
                except Failed as failure:
                    raise Failed(f"{server}: {failure}") from None
                for name, value in figures.items():
                    samples[name][server] += [] if warming_up else [value]
            turns.reverse()
    return {name: {server: statistics.median(got) for server, got in each.items()} for name, each in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--servers", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=9, help="turns of each server, after one to warm up")
    parser.add_argument("--seconds", type=int, default=1, help="the length of a turn under wrk; others scale with it")
    parser.add_argument("--write", action="store_true", help="rewrite the figures and the chart in docs/")
    options = parser.parse_args()
    if options.write and (set(options.rows), set(options.servers)) != (set(ROWS), set(CONTENDERS)):
        parser.error("--write needs every row and every server")

    results: Results = {}
    for name in options.rows:
        print(f"Measuring {name}", file=sys.stderr)
        rounds = options.rounds * ROUNDS_FACTOR.get(name, 1)
        results |= measure(ROWS[name], options.servers, rounds, options.seconds)
    print(figures_table(results), goals_table(results), sep="\n\n")
    if options.write:
        write_docs(results, options.rounds)


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(f"The benchmark failed: {failure}")
