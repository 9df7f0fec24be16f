"""Runs inside a sandbox, and prints the median time in which a kernel of its own runs a trivial cell.

It uses bare sockets and messages that are signed beforehand, so that the time is the kernel's and not a client's.
"""

import statistics
import sys
import time

from jupyter_client.manager import start_new_kernel

manager, client = start_new_kernel(kernel_name="python3")
client.stop_channels()
shell, iopub, session = manager.connect_shell(), manager.connect_iopub(), manager.session
while not iopub.poll(100):  # until the subscription has taken hold
    session.send(shell, "kernel_info_request")
    shell.recv_multipart()
times = []
for _ in range(int(sys.argv[1])):
    request = session.msg("execute_request", {"code": "1 + 1", "silent": False, "allow_stdin": False})
    parts, its_id = session.serialize(request), request["msg_id"].encode()
    started = time.perf_counter()
    shell.send_multipart(parts)
    while not (b'"idle"' in (told := iopub.recv_multipart())[-1] and its_id in told[-3]):
        pass
    shell.recv_multipart()
    times.append(time.perf_counter() - started)
manager.shutdown_kernel(now=True)
print(1000 * statistics.median(times))
