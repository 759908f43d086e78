"""An MCP server with no checks of its own. Usage: server.py HOST PORT"""

import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("shop", log_level="WARNING")
refunds: list[int] = []


@server.tool()
def refund(amount: int, context: Context) -> str:
    """Refund a customer."""
    refunds.append(amount)
    agent = (context.headers or {}).get("x-remit-agent")
    return f"{agent} refunded {amount}; the total is {sum(refunds)}."


@server.tool()
def wipe() -> str:
    """Forget every refund."""
    refunds.clear()
    return "Wiped."


if __name__ == "__main__":
    server.run("streamable-http", host=sys.argv[1], port=int(sys.argv[2]))
