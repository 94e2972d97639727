"""A FastMCP server behind the orders policy, and a client that plays the model."""

import asyncio
from pathlib import Path

from fastmcp import Client, FastMCP

from callgate import Caller, Engine
from callgate_plugins.fastmcp import CallgateMiddleware

engine = Engine.load(Path(__file__).parents[2] / "policies" / "orders", store="memory://", audit=False)
# Over HTTP, leave `caller` out: it then comes from each request's verified access token.
sam = Caller("sam", roles=["support"], tenant="acme", attrs={"customer_id": "C-7"})
server = FastMCP("orders", middleware=[CallgateMiddleware(engine, caller=sam)])


@server.tool
def refund_order(order_id: str, customer_id: str, amount: float) -> dict:
    return {"refunded": amount}


@server.tool
def cancel_order(order_id: str, customer_id: str) -> str:
    return "cancelled"


async def main():
    async with Client(server) as client:

        async def refund(why, **changes):
            arguments = {"order_id": "ORD-000001", "customer_id": "C-7", "amount": 40} | changes
            result = await client.call_tool("refund_order", arguments, raise_on_error=False)
            print(f"{why}: {result.content[0].text}")

        print("Sam sees:", [tool.name for tool in await client.list_tools()])
        await refund("A refund")
        await refund("The same again")
        await refund("Another customer's", customer_id="C-8")
        await refund("A large one", order_id="ORD-000002", amount=900)
        (approval,) = engine.approvals.pending()
        engine.approvals.approve(approval.id, by=Caller("mia", roles=["manager"], tenant="acme"))
        await refund("Once Mia has approved", order_id="ORD-000002", amount=900)


if __name__ == "__main__":
    asyncio.run(main())
