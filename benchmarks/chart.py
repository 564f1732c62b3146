"""Draws the chart of docs/performance.md from the figures that `loaders.py --json` wrote.

python benchmarks/chart.py FIGURES.json > docs/performance.svg
"""

import json
import statistics
import sys
from pathlib import Path

LABELS = {
    "forebay": "Forebay",
    "dropin": "Forebay's drop-in DataLoader",
    "command,device=wgpu": "Forebay on wgpu",
    "forebay,cores=2": "Forebay on 2 cores",
    "nvjpeg": "JPEG engines, decoding only",
    "dali": "DALI, best setting",
}
LEFT, LONGEST, ROW = 215, 400, 28


def main() -> None:
    runs = json.loads(Path(sys.argv[1]).read_text())
    rates = {case: statistics.median(run["images/s"] for run in figures) for case, figures in runs.items()}
    settings = (
        case
        for case in rates
        if case.startswith("dali") and not any(word in case for word in ("recipe", "model", "files"))
    )
    rates["dali"] = max(rates[case] for case in settings)
    cases = sorted(LABELS.keys() & rates.keys(), key=lambda case: -rates[case])
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="690" height="{ROW * len(cases) + 46}"')
    print(' font-family="sans-serif" font-size="14"><rect width="100%" height="100%" fill="white"/>')
    print(f'<text x="{LEFT}" y="22" font-weight="bold">Images per second, ImageNet training recipe</text>')
    for row, case in enumerate(cases):
        top, width = 36 + ROW * row, round(LONGEST * rates[case] / rates[cases[0]])
        colour = "#1f6fb2" if LABELS[case].startswith("Forebay") else "#9aa0a6"
        print(f'<text x="{LEFT - 8}" y="{top + 15}" text-anchor="end">{LABELS[case]}</text>')
        print(f'<rect x="{LEFT}" y="{top}" width="{width}" height="20" fill="{colour}"/>')
        print(f'<text x="{LEFT + width + 6}" y="{top + 15}">{rates[case]:,.0f}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
