"""The images' entry point: become the owner of /results, then become the harness.

So the results belong to whoever made the mounted folder, and the harness is the process that
`docker stop` signals.
"""

import os
import sys
from pathlib import Path

RESULTS = Path("/results")
ROCM = Path("/opt/rocm")


def become_owner(folder: Path) -> None:
    """Join the groups of the cards' device files: their numbers are the host's, not the image's."""
    owner = folder.stat()
    if os.geteuid() == 0 and owner.st_uid != 0:
        devices = [*Path("/dev").glob("kfd"), *Path("/dev").glob("nvidia*")]
        devices += Path("/dev/dri").glob("renderD*")
        os.setgroups(sorted({*os.getgroups(), *(path.stat().st_gid for path in devices)} - {0}))
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)


if __name__ == "__main__":
    become_owner(RESULTS)
    if ROCM.is_dir():  # XLA finds ROCm's bitcode only through this
        os.environ.setdefault("ROCM_PATH", str(ROCM))
    # -I: a PYTHONPATH in the base is meant for the base's Python. The worker still inherits it.
    os.execv(sys.executable, [sys.executable, "-I", "-u", "-m", "harness", *sys.argv[1:]])
