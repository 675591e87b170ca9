import json
from dataclasses import replace

OBJECTS = [("cat", (5, 5, 30, 30), 0), ("dog", (31, 9, 55, 35), 0)]


def rows(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def with_train(config, **changes):
    return replace(config, train=replace(config.train, **changes))
