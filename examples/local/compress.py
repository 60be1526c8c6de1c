"""Compresses a made-up access log in blocks, with the settings in its environment."""

import bz2
import json
import lzma
import os
import random
import time
import zlib

CODECS = {
    "bz2": bz2.compress,
    "xz": lambda block, level: lzma.compress(block, preset=level),
    "zlib": zlib.compress,
}


def access_log() -> bytes:
    pick = random.Random(0)
    lines = (
        f"{1_700_000_000 + second} user-{pick.randrange(500)} GET /items/{pick.randrange(2000)} "
        f"{pick.choice((200, 200, 200, 304, 404))} {pick.randrange(100, 9000)}\n"
        for second in range(20_000)
    )
    return "".join(lines).encode()


def main() -> None:
    compress, level = CODECS[os.environ["CODEC"]], int(os.environ["LEVEL"])
    data, size = access_log(), int(os.environ["BLOCK_KIB"]) * 1024
    began = time.process_time()
    packed = sum(len(compress(data[at : at + size], level)) for at in range(0, len(data), size))
    seconds = time.process_time() - began
    print(json.dumps({"ratio": len(data) / packed, "mbPerSecond": len(data) / 1e6 / seconds}))


if __name__ == "__main__":
    main()
