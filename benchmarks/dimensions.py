"""A step in three dimensions beside one in one, and beside mirtCAT where it is installed.

python -m benchmarks.dimensions. RSCRIPT_MIRTCAT can name the Rscript that has mirtCAT.
"""

import tempfile
from pathlib import Path

from benchmarks import problems
from benchmarks.timing import run_r, step_time


def main() -> None:
    print("CPU ms an item: 1,000 items, 40 to a test, 12 crossed counts")
    for method in ("eligibility", "none"):
        times = {}
        for count in (1, 3, 10):
            model = problems.dimensions(1000, 5, count).with_settings({"exposure.method": method})
            times[count] = step_time(model, 100 if count < 10 else 30)
        shown = "  ".join(f"{n}-D {ms:.3f} ({ms / times[1]:.1f}x)" for n, ms in times.items())
        print(f"exposure {method:12}{shown}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "items.csv"
        table.write_text(problems.dimensions(1000, 5).sources.tables["pool.items"].to_csv())
        for name, ms in run_r("mirtcat.R", table, 2, program="RSCRIPT_MIRTCAT").items():
            print(f"{name}, 3-D without exposure control: {ms:.1f} ({ms / times[3]:.0f}x)")


if __name__ == "__main__":
    main()
