import platform
import subprocess
import sys

import pytest

PAGES_MAPPED_AGAIN = """
import resource, sys
from concurrent.futures import ThreadPoolExecutor
from jrcnn.cli import main

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * int(sys.argv[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

main(sys.argv[2:])
with ThreadPoolExecutor(1) as thread:
    print([thread.submit(faults).result() for _ in range(3)][-1])
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_the_train_command_uses_a_threads_large_block_again():
    def faults(*command):
        args = [sys.executable, "-c", PAGES_MAPPED_AGAIN, str(2**27), *command]
        return int(subprocess.run(args, capture_output=True, check=True).stdout.split()[-1])

    assert faults("train", "--config=missing") < 10 < faults("--help")
