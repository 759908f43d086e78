"""Shares one grpcio channel between callers who cancel, stall and behave, and prints what each saw."""

import json
import os
import queue
import signal
import sys
import time

import grpc

address, key, pid = sys.argv[1], sys.argv[2], int(sys.argv[3])
request, long_request = (bytes.fromhex(text) for text in sys.argv[4:6])
metadata = [("authorization", f"Bearer {key}")]
channel = grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)])
decide = channel.unary_unary("/remit.v1.DecideService/Decide")
stream = channel.stream_stream("/remit.v1.DecideService/DecideStream")

questions = queue.Queue()
answers = stream(iter(questions.get, None), metadata=metadata)


def ask_on_the_stream():
    questions.put(request)
    return next(answers)


replies = [ask_on_the_stream()]

os.kill(pid, signal.SIGSTOP)
try:
    late = [decide.future(request, metadata=metadata, timeout=0.2) for _ in range(50)]
    failures = sum(call.exception() is not None for call in late)
    time.sleep(0.2)
finally:
    os.kill(pid, signal.SIGCONT)
replies.append(ask_on_the_stream())

unread = stream((request for _ in range(60_000)), metadata=metadata)
time.sleep(3)
replies.append(ask_on_the_stream())
replies.append(decide(long_request, metadata=metadata, compression=grpc.Compression.Gzip))
read_late = sum(1 for _ in unread)
questions.put(None)

print(json.dumps({"replies": [reply.hex() for reply in replies], "failures": failures, "read_late": read_late}))
