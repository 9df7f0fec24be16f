"""What an agent's commands do to a disk. It runs in a sandbox or on the host, in a folder that holds `tree`."""

import json
import os
import shutil
import subprocess
import sys
import time

GIT = "git -c user.name=bench -c user.email=bench@example.org -c gc.auto=0 -c maintenance.auto=false"


def shell(text: str) -> None:
    env = {"PATH": "/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(text, shell=True, check=True, env=env, stdout=subprocess.DEVNULL)


def syncs(count: int) -> None:
    with open("journal", "wb", buffering=0) as journal:
        for _ in range(count):
            journal.write(b"x" * 4096)
            os.fsync(journal.fileno())


def main() -> None:
    part, count = sys.argv[1], int(sys.argv[2])
    os.chdir(sys.argv[3])
    shell("sync -f .")
    began = time.perf_counter()
    if part == "all":
        shell("python3 -m venv venv")
        shell(f"cd tree && {GIT} init -q -b main && {GIT} add -A && {GIT} commit -q -m all")
    syncs(count)
    print(json.dumps({"ms": [(time.perf_counter() - began) * 1000]}))
    os.unlink("journal")
    for made in "venv", "tree/.git":
        shutil.rmtree(made, ignore_errors=True)
    shell("sync -f .")


if __name__ == "__main__":
    main()
