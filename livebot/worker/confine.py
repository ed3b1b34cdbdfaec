"""How the worker confines itself, for good, before it loads any strategy code."""

import errno
import fcntl
import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE = 1, 4
_MADV_HWPOISON = 100  # from here on, advice that lets root take memory out of service
_MAX_DESCRIPTORS = 64

# Memory, time, signal handlers and descriptors that are open already. Nothing here makes a socket, process or thread.
_ALLOWED_CALLS = """
    read readv pread64 write writev close lseek getdents64 getcwd
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat
    brk mmap mremap munmap mprotect futex getrandom
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage setitimer
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall
    getpid gettid getuid geteuid getgid getegid uname sysinfo sched_getaffinity sched_yield exit exit_group
"""
_CHANGES_A_FILE = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND


class CannotConfine(Exception):
    pass


def cannot_confine(reason: str) -> str:
    return (
        f"Strategy code cannot be confined on this system: {reason}. livebot needs Linux 5.13 or later with Landlock "
        "and seccomp, or macOS. To run a strategy that you trust without them, set strategy.trusted to true."
    )


def hide_memory() -> None:
    """SetJobData this process's memory and environment, where the keys are, from the user's other processes."""
    _prctl(_PR_SET_DUMPABLE, 0)


def limit_resources(memory_bytes: int, *, may_grow: bool) -> None:
    """With `may_grow`, the command can call `raise_memory_limit`. The worker cannot, once seccomp applies."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: _MAX_DESCRIPTORS}
    if sys.platform == "linux":  # macOS does not enforce it
        limits[resource.RLIMIT_AS] = memory_bytes
    for kind, wanted in limits.items():
        _, ceiling = resource.getrlimit(kind)
        limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (limit, ceiling if may_grow and kind == resource.RLIMIT_AS else limit))


def raise_memory_limit(pid: int, memory_bytes: int) -> None:
    """It can be done only once. Raises `OSError` if the system's own limit is lower."""
    if sys.platform == "linux":
        resource.prlimit(pid, resource.RLIMIT_AS, (memory_bytes, memory_bytes))


def confine(readable: list[str]) -> None:
    """Apply Landlock and seccomp. If either is missing, apply the other and raise."""
    import seccompy

    problems = []
    with suppress(OSError):
        seccompy.supported()  # it looks for libc on first use, which Landlock would not let it do
    try:
        _restrict_files(readable)
    except OSError as error:
        problems.append(f"Landlock is not available ({error})")
    try:
        _restrict_calls()
    except OSError as error:
        problems.append(f"seccomp is not available ({error})")
    if problems:
        raise CannotConfine(" and ".join(problems))


def _restrict_files(readable: list[str]) -> None:
    from landlockpy import AccessFS, Ruleset

    with Ruleset() as ruleset:
        for path in readable:
            ruleset.allow_path(path, AccessFS.READ_FILE | (AccessFS.READ_DIR if Path(path).is_dir() else AccessFS.NONE))
        ruleset.restrict()


def _restrict_calls() -> None:
    from seccompy import Action, ArgCmp, CmpOp, Filter

    rules: list[tuple[str, list[ArgCmp]]] = [(name, []) for name in _ALLOWED_CALLS.split()]
    rules += [
        ("open", [ArgCmp(1, CmpOp.MASKED_EQ, 0, _CHANGES_A_FILE)]),
        ("openat", [ArgCmp(2, CmpOp.MASKED_EQ, 0, _CHANGES_A_FILE)]),
        ("madvise", [ArgCmp(2, CmpOp.LT, _MADV_HWPOISON)]),
        ("prlimit64", [ArgCmp(0, CmpOp.EQ, 0), ArgCmp(2, CmpOp.EQ, 0)]),  # reading its own limits
        # Other commands of fcntl can signal another process or lock a file.
        *(("fcntl", [ArgCmp(1, CmpOp.EQ, command)]) for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL)),
    ]
    calls = Filter(default=Action.ERRNO | errno.EPERM)
    for name, conditions in rules:
        with suppress(ValueError):  # a call that this architecture does not have
            calls.allow(name, args=conditions)
    calls.errno("ioctl", errno.ENOTTY)  # which is how Python expects to hear that a file is no terminal
    calls.load()


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
