"""Runs a program as an unprivileged user, on what seems to be a more limited kernel.

Usage: machine.py FLAWS PROGRAM [ARGUMENT...], where FLAWS is a comma-separated list of:
  no-namespaces  unshare(2) is refused, as in a container
  old-landlock   Landlock reports version 4, as on Ubuntu 24.04
  no-landlock    Landlock is absent
"""

import ctypes
import fcntl
import os
import platform
import select
import socket
import struct
import sys

NOBODY = 65534
UNSHARE, SECCOMP = {"x86_64": (272, 317), "aarch64": (97, 277)}[platform.machine()]
LANDLOCK_CREATE_RULESET = 444
ALLOW, ERRNO, NOTIFY = 0x7FFF0000, 0x50000, 0x7FC00000
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1


def install_filter(actions: dict[int, int]) -> int:
    """Applies an action to each of these system calls, and returns the filter's listener."""
    code = [(LOAD, 0, 0, 0)]
    for call, action in actions.items():
        code += [(JUMP_IF_EQUAL, 0, 1, call), (RETURN, 0, 0, action)]
    code.append((RETURN, 0, 0, ALLOW))
    packed = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in code))
    program = struct.pack("HP", len(code), ctypes.addressof(packed))
    libc = ctypes.CDLL(None)
    no_new_privileges, set_filter, with_listener = 38, 1, 8
    libc.prctl(no_new_privileges, 1, 0, 0, 0)
    listener = libc.syscall(SECCOMP, set_filter, with_listener, program)
    assert listener >= 0
    return listener


def answer_version_queries(listener: int) -> None:
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        call = bytearray(80)
        try:
            fcntl.ioctl(listener, RECEIVE, call)
            number, flags = struct.unpack_from("Q40xQ", call)
            answer = (4, 0, 0) if flags & 0xFF == 1 else (0, 0, CONTINUE)
            fcntl.ioctl(listener, SEND, struct.pack("QqiI", number, *answer))
        except OSError:
            continue  # The caller has ended.


def main(flaws: list[str], command: list[str]) -> None:
    actions = {}
    if "no-namespaces" in flaws:
        actions[UNSHARE] = ERRNO | 1
    if "no-landlock" in flaws:
        actions[LANDLOCK_CREATE_RULESET] = ERRNO | 38
    if "old-landlock" in flaws:
        actions[LANDLOCK_CREATE_RULESET] = NOTIFY
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            ours.close()
            answer_version_queries(socket.recv_fds(theirs, 1, 1)[1][0])
            os._exit(0)
        socket.send_fds(ours, [b"."], [install_filter(actions)])
    elif actions:
        install_filter(actions)
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    os.execv(command[0], command)


main(sys.argv[1].split(","), sys.argv[2:])
