"""A script that makes a view's mounts in a namespace of its own, and then becomes a command.

`mount_script.py FOLDER [KIND SOURCE TARGET LAYER]... -- COMMAND...` starts the command in FOLDER.
Bubblewrap has overlays only from 0.11, and cannot leave a command unconfined. It is run by its
path, before each command in a view, so it imports next to nothing.

The KIND `later` names a socket, on which more mounts come while the command is running already.
The KIND `watch` leaves a process behind that mounts an overlay anew once the user has installed
into its lower folder: an overlay lists a folder that was replaced under it as empty.
"""

import ctypes
import os
import sys
import time

FAILURE_SIGNATURE = "gungnir view: "
MADE = b"made"
GIT_LOOKS_HIGHER = "GIT_DISCOVERY_ACROSS_FILESYSTEM"
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _FOLLOWER = 0x1, 0x20, 0x1000, 0x4000, 0x80000
_KEPT_FLAGS = 0x2 | 0x4 | 0x8  # nosuid, nodev and noexec, which a remount may not clear
WATCH_SECONDS = 0.2
_SIGKILL, _SIGPIPE, _SIGXFSZ, _SET_PARENT_DEATH_SIGNAL = 9, 13, 25, 1


def install_stamp(folder: str) -> list[tuple[int, int]]:
    """Return a value that changes when packages are added to this folder, or removed."""
    places, stamp = [folder, f"{folder}/.pnpm"], []
    _, pythons, _ = next(os.walk(f"{folder}/lib"), ("", [], []))
    places += [f"{folder}/lib/{name}/site-packages" for name in pythons]
    for place in places:
        try:
            info = os.stat(place)
        except OSError:
            continue
        stamp.append((info.st_ino, info.st_mtime_ns))
    return stamp


def enter(folder: str, mounts: list[list[str]], command: list[str]) -> None:
    """Make the mounts in a new namespace, and replace this process with the command.

    It may fork helpers that make later mounts and renew overlays. Raises `OSError` if the
    namespace or a mount cannot be made.
    """
    libc = ctypes.CDLL(None, use_errno=True)

    def require(result: int, what: str) -> None:
        if result != 0:
            raise OSError(f"{what}: {os.strerror(ctypes.get_errno())}")

    def mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
        texts = [os.fsencode(each) for each in (source, target, kind)]
        require(libc.mount(*texts, ctypes.c_ulong(flags), options.encode()), f"mounting {target}")

    def opened(path: str) -> str:
        """Return a name for it that outlasts the mounts over it, and needs no escaping."""
        return f"/proc/self/fd/{os.open(path, os.O_PATH | os.O_NOFOLLOW)}"

    user, group = os.geteuid(), os.getegid()
    if user != 0 or libc.unshare(_NEW_MOUNTS) != 0:
        require(libc.unshare(_NEW_USERS | _NEW_MOUNTS), "making a mount namespace")
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, line in maps.items():
            with open(f"/proc/self/{name}", "w") as stream:
                stream.write(line)
    mount("none", "/", _RECURSIVE | _FOLLOWER)
    outer: dict[str, str] = {}
    stamps: dict[tuple[str, str, str], object] = {}
    is_watched = any(kind == "watch" for kind, *_ in mounts)

    def overlay(source: str, target: str, layer: str) -> None:
        stamps[source, target, layer] = install_stamp(source)
        os.makedirs(work := f"{layer}/work/{time.time_ns()}")
        names = [opened(each) for each in (source, f"{layer}/upper", work)]
        # Without `volatile`, each unmount would wait for the whole disk to be synced.
        options = "lowerdir={},upperdir={},workdir={},userxattr,index=off,volatile"
        mount("overlay", target, 0, "overlay", options.format(*names))
        for name in names:
            os.close(int(name.rpartition("/")[2]))

    def make(mounts: list[list[str]]) -> None:
        # Our copies will cover these, and the user's folders in them are then reached this way.
        outer.update({t: opened(t) for k, _, t, _ in mounts if k == "bind" and os.path.isdir(t)})
        for kind, source, target, layer in mounts:
            for covered, uncovered in outer.items():
                if source.startswith(f"{covered}/"):
                    source = uncovered + source.removeprefix(covered)
            if kind == "later":
                make_later(int(source))
            elif kind == "overlay":
                overlay(source, target, layer)
            elif kind != "watch":
                mount(source, target, _BIND | _RECURSIVE)
            if kind == "read-only":
                kept = os.statvfs(target).f_flag & _KEPT_FLAGS
                mount("none", target, _REMOUNT | _BIND | _READ_ONLY | kept)

    def make_later(socket: int) -> None:
        if os.fork() != 0:
            os.close(socket)
            return
        try:
            with open(socket, "rb", closefd=False) as stream:
                make(_in_fours(os.fsdecode(stream.read()).split("\0")[:-1]))
            os.write(socket, MADE)
            watch()
        except OSError as error:
            os.write(socket, os.fsencode(str(error)))
        finally:
            os._exit(0)

    def watch() -> None:
        """Renew each overlay whose lower folder has changed, for as long as the command lives."""
        kept = {int(name.rpartition("/")[2]) for name in outer.values()}
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept:
            os.closerange(descriptor, descriptor + 1)  # they hold the command's locks and pipes
        while is_watched and stamps and os.getppid() == command_id:
            time.sleep(WATCH_SECONDS)
            for key, stamp in stamps.items():
                if (now := install_stamp(key[0])) != stamp and now:
                    time.sleep(WATCH_SECONDS)
                    if install_stamp(key[0]) == now:
                        overlay(*key)

    device, command_id = os.stat(folder).st_dev, os.getpid()
    make(mounts)
    if is_watched and stamps and os.fork() == 0:
        try:
            watch()
        finally:
            os._exit(0)
    os.chdir(folder)
    # Python has changed these at its start, and the command must not inherit that.
    for number in (_SIGPIPE, _SIGXFSZ):
        libc.signal(number, None)
    with open("/proc/self/environ", "rb") as first:
        pairs = [each.partition(b"=") for each in first.read().split(b"\0")]
    variables = {name: value for name, equals, value in pairs if name and equals}
    if os.stat(".").st_dev != device:  # or git would not find a repository above the view
        variables.setdefault(GIT_LOOKS_HIGHER.encode(), b"1")
    libc.prctl(_SET_PARENT_DEATH_SIGNAL, _SIGKILL)
    os.execvpe(command[0], command, variables)


def _in_fours(words: list[str]) -> list[list[str]]:
    return [words[at : at + 4] for at in range(0, len(words), 4)]


if __name__ == "__main__":
    end = sys.argv.index("--")
    try:
        enter(sys.argv[1], _in_fours(sys.argv[2:end]), sys.argv[end + 1 :])
    except OSError as error:
        sys.exit(f"{FAILURE_SIGNATURE}{error}")
