"""A spawned process that runs functions, with tensors passed by torch.multiprocessing."""

import contextlib
import os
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


@contextlib.contextmanager
def spawn_peer(**variables):
    """Yields `call(function, *arguments)`, which returns what the function does in the peer."""
    context = torch.multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs,))
    with mock.patch.dict(os.environ, variables):
        process.start()
    theirs.close()

    def call(*request):
        torch.cuda.synchronize()
        ours.send(request)
        return ours.recv()

    yield call
    ours.send(None)
    process.join()
    assert process.exitcode == 0
    torch.cuda.ipc_collect()
