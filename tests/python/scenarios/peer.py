"""A spawned process that runs functions, with tensors passed by torch.multiprocessing."""

import contextlib
import ctypes
import errno
import os
import signal
import struct
from unittest import mock

import torch


def serve(connection):
    while request := connection.recv():
        reply = request[0](*request[1:])
        # By the time of the reply, the work is done and the arguments have been let go.
        del request
        torch.cuda.synchronize()
        connection.send(reply)
        del reply
    torch.cuda.ipc_collect()


class Peer:
    """Calling it with a function and its arguments returns what the function does in the peer."""

    def __init__(self, process, connection):
        self.process, self.connection = process, connection

    def __call__(self, *request):
        torch.cuda.synchronize()
        self.connection.send(request)
        return self.connection.recv()

    def kill(self):
        self.process.kill()
        self.process.join()


def deny_pidfd_getfd():
    """Installs a seccomp filter like Docker's default one."""
    load_number, jump_if_equal, answer = 0x20, 0x15, 0x06
    pidfd_getfd, fail, allow = 438, 0x0005_0000, 0x7FFF_0000
    instructions = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, pidfd_getfd),
        (answer, 0, 0, fail | errno.EPERM),
        (answer, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    set_no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    assert libc.prctl(set_no_new_privileges, 1, 0, 0, 0) == 0
    assert libc.prctl(set_seccomp, filter_mode, program, 0, 0) == 0
    assert (libc.syscall(pidfd_getfd, -1, 0, 0), ctypes.get_errno()) == (-1, errno.EPERM)


@contextlib.contextmanager
def spawn_peer(keel=True, **variables):
    """Yields a Peer. Unless `keel` is set, it starts without any of Keel's variables."""
    context = torch.multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs,))
    inherited = {name: value for name, value in os.environ.items() if keel or "KEEL_" not in name}
    with mock.patch.dict(os.environ, inherited | variables, clear=True):
        process.start()
    theirs.close()
    yield Peer(process, ours)
    if process.exitcode != -signal.SIGKILL:
        ours.send(None)
        process.join()
        assert process.exitcode == 0
    torch.cuda.ipc_collect()
