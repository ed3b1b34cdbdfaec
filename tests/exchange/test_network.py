import asyncio

import pytest
from websockets.asyncio.server import serve

from ports.exchange.network import Network


async def echo(connection):
    async for text in connection:
        await connection.send(text)


async def test_a_burst_of_frames_arrives_whole_and_in_order_and_a_closed_socket_sends_none():
    async with serve(echo, "127.0.0.1", 0) as server, Network() as network:
        socket = await network.connect(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        for size in (1, 300, 2):
            frames = [f"order {number} é" for number in range(size)]
            await asyncio.gather(*map(socket.send, frames))
            assert [(await socket.recv()).decode() for _ in frames] == frames
        await socket.close()
        with pytest.raises(ConnectionRefusedError):
            await socket.send("late")
