import hashlib
import json
import os
import sys

from support.proving import put

from gungnir_loop.workspace.scanner import MAX_READ_BYTES


def test_a_file_too_large_to_read_still_exists_and_has_a_digest(user):
    with (user.workspace / "data").open("wb") as stream:
        stream.truncate(MAX_READ_BYTES + 1)
    (user.folder / "outside").hardlink_to(user.workspace / "data")
    (user.workspace / "link").symlink_to(user.folder / "outside")
    digest = hashlib.sha256(bytes(MAX_READ_BYTES + 1)).hexdigest()
    demands = ["", f'sha256 = "{digest}"', f'sha256 = "{"0" * 64}"', 'contains = "x"']
    contract = "".join(f'[[check]]\nfile = "data"\n{demand}\n' for demand in demands)
    verdicts = user.check(f'{contract}[[check]]\nfile = "link"')
    assert [each.status for each in verdicts] == ["pass", "pass", "fail", "inconclusive", "fail"]


def test_nothing_is_known_to_be_absent_under_a_folder_that_cannot_be_read(user):
    contract = "".join(f'[[check]]\nfile = "{name}/a"\nabsent = true\n' for name in ("shut", "no"))
    put(user.workspace, {"shut/a": "", ".gitignore": "shut", "contract.toml": contract})
    # Root reads any folder, unless it gives that up.
    ordinary = "setpriv --bounding-set=-dac_override,-dac_read_search" * (os.geteuid() == 0)
    check = f"{ordinary} '{sys.executable}' -m gungnir_loop check --json --contract contract.toml"
    printed = user.unconfined(f"chmod 0 shut; {check}; chmod 700 shut")
    assert [each["status"] for each in json.loads(printed)["checks"]] == ["inconclusive", "pass"]
