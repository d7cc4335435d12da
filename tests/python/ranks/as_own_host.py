"""Runs Python with these arguments, as a rank that is alone on its host.

NCCL refuses two ranks on one GPU of one host. Ranks that name different hosts may share it, and
then talk over sockets.
"""

import os
import sys

os.environ.update(NCCL_HOSTID=f"rank{os.environ['RANK']}", NCCL_IB_DISABLE="1", LOCAL_RANK="0")
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
