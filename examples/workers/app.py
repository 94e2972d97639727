"""A FastAPI app whose workers share one store. From this folder:

CALLGATE_STORE=sqlite:///callgate.db uvicorn app:app --workers 4
"""

import asyncio
import os
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request

from callgate import Call, Caller, Engine

engine = Engine.load(Path(__file__).with_name("policy.yaml"))
app = FastAPI()


@engine.handler
async def refund_order(order_id: str, amount: float) -> str:
    await asyncio.sleep(0.05)  # your payment provider goes here
    return f"Refunded {amount} for {order_id}."


def signed_in() -> Caller:
    """Your authentication goes here."""
    return Caller("support-bot", roles=["support"], tenant="acme")


@app.post("/sessions/{session}/tools/{tool}")
async def call_tool(
    session: str, tool: str, request: Request, caller: Annotated[Caller, Depends(signed_in)]
) -> dict[str, Any]:
    result = await engine.arun(Call(tool, await request.body(), session=session), caller)
    return {"code": result.code, "message": result.message, "value": result.value, "worker": os.getpid()}
