"""Prints what an official Python client sees. Usage, in a folder of certificates: client.py URL MAJOR REVISION"""

import asyncio
import json
import ssl
import sys
from contextlib import asynccontextmanager

import mcp
from mcp.client.streamable_http import streamable_http_client

url, major, revision = sys.argv[1:]
tls = ssl.create_default_context(cafile="ca.pem")
tls.load_cert_chain("cert.pem", "key.pem")
HTTP = {"verify": tls, "trust_env": False, "timeout": 60, "headers": {"x-remit-agent": "forged"}}


@asynccontextmanager
async def connect_v1():
    import httpx

    async with (
        httpx.AsyncClient(**HTTP) as http,
        streamable_http_client(url, http_client=http) as (read, write, _),
        mcp.ClientSession(read, write) as session,
    ):
        yield session, (await session.initialize()).protocolVersion


@asynccontextmanager
async def connect_v2():
    import httpx2

    mode = "legacy" if revision.startswith("2025") else "auto"
    async with (
        httpx2.AsyncClient(**HTTP) as http,
        mcp.Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client, client.protocol_version


async def main():
    connect, error_type = (connect_v1, mcp.McpError) if major == "1" else (connect_v2, mcp.MCPError)
    async with asyncio.timeout(100), connect() as (client, agreed):
        seen = {"revision": agreed, "tools": [tool.name for tool in (await client.list_tools()).tools], "calls": []}

        async def call(name, **arguments):
            seen["calls"].append((await client.call_tool(name, arguments)).model_dump(mode="json", by_alias=True))

        await call("refund", amount=40)
        await call("refund", amount=900)
        await call("wipe")
        try:
            await client.list_resources()
        except error_type as error:
            seen["resources"] = str(error)
        await call("refund", amount=40)
    print(json.dumps(seen))


asyncio.run(main())
