"""A spawned process that runs functions, with tensors passed by torch.multiprocessing."""

import contextlib
import os
import signal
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
