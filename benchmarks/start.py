"""Measures what `import forebay` takes beyond NumPy, each time in a new interpreter."""

import statistics
import subprocess
import sys

CODE = """
import time
start = time.perf_counter()
import numpy
middle = time.perf_counter()
import forebay
print(middle - start, time.perf_counter() - middle)
"""

if __name__ == "__main__":
    runs = [subprocess.check_output([sys.executable, "-c", CODE]).split() for _ in range(11)]
    numpy, forebay = (1e3 * statistics.median(map(float, times)) for times in zip(*runs, strict=True))
    print(f"import numpy: {numpy:.0f} ms; then forebay: {forebay:.0f} ms, {forebay / numpy:.2f} of that")
