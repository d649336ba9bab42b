"""Passes over an FCD file with sumolib's fast parser. Usage: sumolib_fcd.py FILE."""

import json
import sys
import time

from sumolib.xml import parse_fast_nested

if __name__ == "__main__":
    start_s = time.process_time()
    samples = sum(
        1 for _ in parse_fast_nested(sys.argv[1], "timestep", ["time"], "vehicle", ["id", "x", "y"])
    )
    print(json.dumps({"cpu_s": time.process_time() - start_s, "samples": samples}))
