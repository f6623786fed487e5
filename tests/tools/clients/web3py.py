"""web3.py's side of tests/e2e/clients/stage.rs."""

import asyncio
import json
import sys

from web3 import AsyncWeb3, Web3, WebSocketProvider
from web3.exceptions import ContractLogicError
from web3.middleware import SignAndSendRawMiddlewareBuilder

ABI = [
    {
        "type": "event",
        "name": "Ping",
        "anonymous": False,
        "inputs": [{"name": "value", "type": "uint256", "indexed": True}],
    },
    {"type": "function", "name": "fail", "stateMutability": "view", "inputs": [], "outputs": []},
]

given = json.loads(sys.argv[1])
w3 = Web3(Web3.HTTPProvider(given["http"]))
account = w3.eth.account.from_key(given["key"])
w3.middleware_onion.inject(SignAndSendRawMiddlewareBuilder.build(account), layer=0)
w3.eth.default_account = account.address
emitter = w3.eth.contract(given["emitter"], abi=ABI)


def step(name):
    """Names what comes next, and waits while the test kills a provider."""
    print("step", name, flush=True)
    input()


def fees(gwei):
    return dict.fromkeys(["maxFeePerGas", "maxPriorityFeePerGas"], Web3.to_wei(gwei, "gwei"))


async def watch(name, events):
    """Listens before and after a step. Each block has the next Ping, so none may be missing or repeated."""
    seen = [await anext(events) for _ in range(2)]
    await asyncio.to_thread(step, name)
    last = w3.eth.block_number + 3
    while seen[-1].blockNumber < last:
        seen.append(await anext(events))
    values = [event.args.value for event in seen]
    assert values == list(range(values[0], values[0] + len(values))), values
    await events.aclose()


async def polled():
    pings = emitter.events.Ping.create_filter(from_block="latest")
    while True:
        for event in pings.get_new_entries():
            yield event
        await asyncio.sleep(0.1)


async def pushed():
    async with AsyncWeb3(WebSocketProvider(given["ws"])) as socket:
        await socket.eth.subscribe("logs", {"address": emitter.address})
        async for message in socket.socket.process_subscriptions():
            yield emitter.events.Ping().process_log(message["result"])


step("read")
assert w3.eth.chain_id == 31337
assert w3.eth.get_balance(account.address) == 10**22

step("batch")
with w3.batch_requests() as batch:
    for number in range(3):
        batch.add(w3.eth.get_block(number))
    blocks = batch.execute()
assert [block.parentHash for block in blocks[1:]] == [block.hash for block in blocks[:2]]

step("deploy")
deployment = w3.eth.contract(abi=ABI, bytecode=given["initCode"]).constructor().transact()
address = w3.eth.wait_for_transaction_receipt(deployment).contractAddress
assert w3.eth.get_code(address).to_0x_hex() == given["code"]

step("send and wait")
payment = w3.eth.send_transaction({"to": given["recipient"], "value": 1})
assert w3.eth.wait_for_transaction_receipt(payment).status == 1

step("speed up")
transfer = {"from": account.address, "to": given["recipient"], "value": 10}
fast = w3.eth.replace_transaction(w3.eth.send_transaction(transfer | fees(5)), transfer | fees(10))
step("mine")
assert w3.eth.wait_for_transaction_receipt(fast).status == 1

step("decode a revert")
try:
    w3.eth.contract(given["reverter"], abi=ABI).functions.fail().call()
except ContractLogicError as error:
    assert error.message == f"execution reverted: {given['reason']}", error
else:
    raise AssertionError("the call did not revert")

asyncio.run(watch("watch over HTTP", polled()))
asyncio.run(watch("watch over WebSocket", pushed()))
