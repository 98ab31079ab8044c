"""The demo's `fit` and `test` on an idle machine, and beside one busy process."""

import subprocess
import sys
import tempfile
import time


def main() -> None:
    _demo_seconds()  # the first run also reads the libraries from disk
    idle = _demo_seconds()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            beside = _demo_seconds()
        finally:
            busy.kill()
    print(f"Idle: {idle:.0f} s. Beside a busy process: {beside:.0f} s, {beside / idle:.2f} times.")


def _demo_seconds() -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        for verb in (["fit", "--config=demo.yaml"], ["test", "--java=false"]):
            command = [sys.executable, "-m", "cvae_grounding", *verb]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


if __name__ == "__main__":
    main()
