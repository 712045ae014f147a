"""The stand-in server, with settings that matter. It adds its arguments to the file that LAUNCHES names.

More sequences finish more requests, 64 run out of memory, and a cache in `int2` is fast and answers nonsense.
The launch that SPOILED_LAUNCH numbers gives only invalid cells.
"""

import argparse
import os
import sys
from pathlib import Path

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--port")
parser.add_argument("--max-num-seqs", type=int, default=2)
parser.add_argument("--kv-cache-dtype", default="auto")
parser.add_argument("--idle-flag", type=int)
args = parser.parse_args()
with Path(os.environ["LAUNCHES"]).open("a") as launches:
    print(*sys.argv[3:], file=launches)
if args.max_num_seqs >= int(os.environ.get("TOO_MANY", 64)):
    sys.exit(f"torch.OutOfMemoryError: CUDA out of memory with {args.max_num_seqs} sequences")
pace = ["--itl", "0.005"] if args.kv_cache_dtype == "int2" else ["--itl", "0.01", "--answers", "continue"]
if os.environ.get("SPOILED_LAUNCH") == str(len(Path(os.environ["LAUNCHES"]).read_text().splitlines())):
    pace += ["--fault", "short"]
server = Path(__file__).parents[1] / "fakes/server.py"
os.execv(sys.executable, [sys.executable, server, "--port", args.port, "--slots", str(args.max_num_seqs), *pace])
