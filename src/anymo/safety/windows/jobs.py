"""Starts a process in a Job Object, which ends all its descendants when we close it or die."""

import ctypes
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

_CREATE_SUSPENDED = 0x4
_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_RIGHTS_TO_ASSIGN_AND_RESUME = 0x0001 | 0x0100 | 0x0800
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = wintypes.HANDLE
_kernel.OpenProcess.restype = wintypes.HANDLE
_native = ctypes.WinDLL("ntdll")


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("active_process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_classes", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_sizes", ctypes.c_size_t * 4),
    )


@contextmanager
def started_in_a_job(line: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command line with Popen's options. Nothing that it starts outlives the block."""
    with ExitStack() as ending:
        job = ending.enter_context(_closing(_kernel.CreateJobObjectW(None, None)))
        limits = _ExtendedLimits(basic=_BasicLimits(flags=_KILL_ON_JOB_CLOSE))
        size = ctypes.sizeof(limits)
        kind = _EXTENDED_LIMIT_INFORMATION
        _check(_kernel.SetInformationJobObject(job, kind, ctypes.byref(limits), size))
        # Suspended, since what it started before it joined the job would stay outside.
        flags = _CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW
        child = subprocess.Popen(line, creationflags=flags, **options)
        ending.callback(child.wait)
        ending.callback(child.kill)
        ending.callback(_kernel.TerminateJobObject, job, 1)
        _assign_and_resume(job, child.pid)
        yield child


def _assign_and_resume(job: wintypes.HANDLE, pid: int) -> None:
    with _closing(_kernel.OpenProcess(_RIGHTS_TO_ASSIGN_AND_RESUME, False, pid)) as process:
        _check(_kernel.AssignProcessToJobObject(job, process))
        # Popen has closed the handle that ResumeThread would need.
        status = _native.NtResumeProcess(process)
        if status < 0:
            raise ctypes.WinError(_native.RtlNtStatusToDosError(status))


@contextmanager
def _closing(number: int | None) -> Iterator[wintypes.HANDLE]:
    _check(number)
    handle = wintypes.HANDLE(number)
    try:
        yield handle
    finally:
        _kernel.CloseHandle(handle)


def _check(result: int | None) -> None:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
