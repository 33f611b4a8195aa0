"""A script that tells a scan, from another core, which folders' files are as they were cached.

It reads the workspace's path and a list of folders from standard input, and writes the prefixes of
the unchanged ones, both by `marshal`. It is run by its path, so it imports next to nothing.
"""

import marshal
import operator
import os
import sys
from array import array

# No program can set ctime back, so restoring a file's mtime hides nothing.
SIGNATURE_FIELDS = operator.attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


def is_unchanged(folder: str, names: str, signatures: bytes) -> bool:
    """Tell whether the files with these names, which NUL separates, still have these signatures."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return False
    try:
        infos = [os.lstat(name, dir_fd=descriptor) for name in names.split("\0")]
    except OSError:
        return False
    finally:
        os.close(descriptor)
    return array("q", map(hash, map(SIGNATURE_FIELDS, infos))).tobytes() == signatures


if __name__ == "__main__":
    root, folders = marshal.loads(sys.stdin.buffer.read())
    unchanged = {prefix for prefix, *files in folders if is_unchanged(f"{root}/{prefix}", *files)}
    sys.stdout.buffer.write(marshal.dumps(unchanged))
