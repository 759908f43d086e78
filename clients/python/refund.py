"""Asks a Remit on this host before each refund. Usage: python refund.py [PORT]"""

import json
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import grpc

from remit.v1.decide_pb2 import ALLOW, BLOCK, UNAVAILABLE, Code, DecideRequest, DecideResponse
from remit.v1.decide_pb2_grpc import DecideServiceStub

Result = TypeVar("Result")


class Refused(Exception):
    """The tool has not run. `reply` says why."""

    def __init__(self, reply: DecideResponse) -> None:
        super().__init__(f"{Code.Name(reply.code)}: {reply.reason}")
        self.reply = reply


class Guard:
    def __init__(self, channel: grpc.Channel, api_key: str, agent: str) -> None:
        self._stub = DecideServiceStub(channel)
        self._metadata = [("authorization", f"Bearer {api_key}")]
        self._agent = agent

    def call(self, key: str, tool: Callable[..., Result], arguments: Mapping[str, object]) -> Result:
        text = json.dumps(arguments, allow_nan=False)
        request = DecideRequest(agent=self._agent, tool=key, arguments_json=text)
        try:
            reply: DecideResponse = self._stub.Decide(request, metadata=self._metadata, timeout=5)
        except grpc.RpcError as error:
            reason = f"{error.code().name}: {error.details()}"
            raise Refused(DecideResponse(decision=BLOCK, code=UNAVAILABLE, reason=reason)) from error
        if reply.decision != ALLOW:
            raise Refused(reply)
        # Run what was decided: the caller's object may have changed since.
        return tool(**json.loads(text))


def connect(port: int) -> grpc.Channel:
    # The key is not encrypted, so it stays on loopback and away from any proxy.
    return grpc.insecure_channel(f"127.0.0.1:{port}", options=[("grpc.enable_http_proxy", 0)])


def api_key() -> str:
    if key := os.environ.get("REMIT_API_KEY"):
        return key
    if file := os.environ.get("REMIT_API_KEY_FILE"):
        return Path(file).read_text().strip()
    sys.exit("There is no API key: set REMIT_API_KEY or REMIT_API_KEY_FILE.")


def refund_customer(amount: int) -> str:
    return f"refunded {amount}"


def main() -> None:
    with connect(int(sys.argv[1]) if len(sys.argv) > 1 else 50051) as channel:
        guard = Guard(channel, api_key(), "finance-agent")
        for amount in (40, 9000):
            try:
                print(guard.call("refund_customer", refund_customer, {"amount": amount}))
            except Refused as refusal:
                print(refusal)


if __name__ == "__main__":
    main()
