"""Counts the tokens that the `run` tool's compression saves on held-out real output, beside plain cutting.

Needs the ferrule package and `pip install 'tokenizers>=1'`. The tokenizer comes from Hugging Face.
"""

import argparse
import statistics
import sys
from pathlib import Path

from tokenizers import Tokenizer

sys.path.append(str(Path(__file__).parent.parent / "tests/shell"))
from replay import corpus, plain, ungrouped

METHODS: dict[str, dict[str, int]] = {
    "compression": {"compress": True},
    "cutting to 4 KiB": {"max_output_bytes": 4096},
    "cutting to 2 KiB": {"max_output_bytes": 2048},
    "cutting to 1 KiB": {"max_output_bytes": 1024},
}


def removed(before: list[int], after: list[int]) -> str:
    return f"{1 - sum(after) / sum(before):.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    tokenizer = Tokenizer.from_pretrained(parser.parse_args().tokenizer).compile()

    def tokens(texts: list[str]) -> list[int]:
        return [len(tokenizer.encode(text).ids) for text in texts]

    runs = list(corpus("held_out"))
    before = tokens([run.replay(max_output_bytes=1 << 20).text for run in runs])
    texts = {method: [run.replay(**options).text for run in runs] for method, options in METHODS.items()}
    print(f"{len(runs)} outputs, {sum(run.exit_code != 0 for run in runs)} of them failures, {sum(before):,} tokens\n")

    print("| Method | Tokens removed | In the median output | Error and summary lines kept |\n|---|---|---|---|")
    for method, shown in texts.items():
        after = tokens(shown)
        median = statistics.median(1 - new / old for old, new in zip(before, after, strict=True))
        lines = [plain(ungrouped(text)) for text in shown]
        kept = [line in text for run, text in zip(runs, lines, strict=True) for line in run.lines_that_matter()]
        print(f"| {method} | {removed(before, after)} | {median:.0%} | {sum(kept)} of {len(kept)} |")

    print("\n| Program | Outputs | Tokens | Removed by compression |\n|---|---|---|---|")
    after = tokens(texts["compression"])
    programs = [run.name.split("-")[0] for run in runs]
    for program in dict.fromkeys(programs):
        old, new = (
            [n for n, name in zip(counts, programs, strict=True) if name == program] for counts in (before, after)
        )
        print(f"| {program} | {len(old)} | {sum(old):,} | {removed(old, new)} |")


if __name__ == "__main__":
    main()
