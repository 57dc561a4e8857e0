"""Stands before the S3 server, to count its traffic and to delay its requests: s3_proxy.py HOST PORT SERVER_PORT."""

import asyncio
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1.1\r\n")
traffic, settings = {"requests": 0, "bytes_read": 0, "markers": []}, {"delay": 0.0}


async def forward(reader, writer, from_client):
    with suppress(OSError):
        while data := await reader.read(2**20):
            if not from_client:
                traffic["bytes_read"] += len(data)
            elif request := REQUEST.match(data):
                traffic["requests"] += 1
                if request[1] == b"PUT" and request[2].endswith(b".done"):
                    traffic["markers"].append(request[2].decode())
                await asyncio.sleep(settings["delay"])
            writer.write(data)
            await writer.drain()
    writer.close()


async def serve(client_reader, client_writer):
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[3]))
    except OSError:
        return client_writer.transport.abort()
    await asyncio.gather(forward(client_reader, writer, True), forward(reader, client_writer, False))


async def main():
    async with await asyncio.start_server(serve, sys.argv[1], int(sys.argv[2])):
        while True:
            settings["delay"] = float(Path("delay").read_text() or 0)
            Path("traffic.new").write_text(json.dumps(traffic))
            os.replace("traffic.new", "traffic.json")
            await asyncio.sleep(0.5)


asyncio.run(main())
