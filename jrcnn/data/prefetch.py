"""Loading ahead of the device."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from PIL import Image

THREADS = min(os.process_cpu_count() or 1, 16)  # Pillow releases the GIL to decode and resize
# Pillow then reuses freed pixels. Page faults on fresh ones took a quarter of the loading time.
Image.core.set_blocks_max(max(Image.core.get_blocks_max(), 3 * THREADS))


def prefetch[Item, Result](
    load: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map(load, items)` on threads, never more than `THREADS` results ahead."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for item in items:
            pending.append(pool.submit(load, item))
            if len(pending) > THREADS or pending[0].done():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
