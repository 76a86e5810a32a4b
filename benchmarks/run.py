"""Run the benchmarks, and put their tables and plots into docs/benchmarks.md.

    python benchmarks/run.py [SCRIPT or PART...]

The page names each command. A table that the command prints replaces the next one after it on the
page that has the same header. One that it does not print, for want of a peer, is left and named.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/benchmarks.md"
COMMAND = re.compile(r"`python benchmarks/(?!run\.py)([^`]+)`")
TABLE = re.compile(r"(?m)^(\|.*\|\n)(?:\|.*\|\n)+")


def refreshed(section, printed):
    fresh = list(TABLE.finditer(printed))

    def newer(old):
        new = next((each for each in fresh if each[1] == old[1]), None)
        if new is None:
            print(f"Left as it was: {old[1]}", end="")
            return old[0]
        fresh.remove(new)
        return new[0]

    section = TABLE.sub(newer, section)
    for new in fresh:
        print(f"Not on the page: {new[1]}", end="")
    if banner := re.match(r".* threads?, Python .*", printed):
        section = re.sub(r"(?m)^<sub>.*</sub>\n\n", "", section)
        section = section.replace("\n\n", f"\n\n<sub>{banner[0]}</sub>\n\n", 1)
    return section


def main(*wanted):
    failed = []
    for command in COMMAND.findall(PAGE.read_text()):
        script, *arguments = command.split()
        if wanted and not {Path(script).stem, *arguments} & set(wanted):
            continue
        print(f"Running {command}", flush=True)
        call = [sys.executable, f"benchmarks/{script}", *arguments]
        done = subprocess.run(call, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        failed += [command] * bool(done.returncode)
        page = PAGE.read_text()
        start = page.index(f"`python benchmarks/{command}`")
        after = re.compile(f"{COMMAND.pattern}|\n## ").search(page, start + 1)
        stop = after.start() if after else len(page)
        PAGE.write_text(page[:start] + refreshed(page[start:stop], done.stdout) + page[stop:])
    if failed:
        sys.exit(f"These failed, and their tables may be stale: {', '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
