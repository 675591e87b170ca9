"""The benchmark's results, as a Markdown table and as JSON."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.timing import Timing

HEADER = "| work | jrcnn | ms | peer | ms | ratio | target | notes |\n" + "| --- " * 8 + "|"


@dataclass
class Report:
    about: dict[str, Any]
    rows: list[dict[str, Any]] = field(default_factory=list)

    def compare(
        self,
        work: str,
        ours: dict[str, Timing],
        theirs: dict[str, Timing],
        target: float,
        **notes: Any,
    ) -> None:
        """Adds the fastest of `ours` against the fastest of `theirs`."""
        (our_name, a), (their_name, b) = (
            min(side.items(), key=lambda item: item[1].median) for side in (ours, theirs)
        )
        ratio = b.median / a.median
        cells = our_name, _ms(a), their_name, _ms(b), f"{ratio:.2f}"
        timings = {name: timing._asdict() for name, timing in (ours | theirs).items()}
        self._add(work, cells, f"{target:g}", ratio >= target, notes, ratio=ratio, timings=timings)

    def limit(self, work: str, timing: Timing, seconds: float, **notes: Any) -> None:
        """Adds a time that has no peer, only a limit."""
        cells = "jrcnn", _ms(timing), "", "", ""
        met = timing.median < seconds
        self._add(work, cells, f"{seconds * 1e3:.4g} ms", met, notes, timing=timing._asdict())

    def _add(
        self, work: str, cells: tuple, target: str, met: bool, notes: dict, **measured: Any
    ) -> None:
        if not self.rows:
            print(*(f"{name}: {value}" for name, value in self.about.items()), "", HEADER, sep="\n")
        self.rows.append({"work": work, "target": target, "met": met, **notes, **measured})
        text = "; ".join(f"{name.replace('_', ' ')} {value}" for name, value in notes.items())
        verdict = target if met else f"{target}, missed"
        print("|", " | ".join((work, *cells, verdict, text)), "|", flush=True)


def _ms(timing: Timing) -> str:
    """The median, and half the range."""
    digits = 1 if timing.median < 0.1 else 0
    return f"{timing.median * 1e3:.{digits}f} ± {(timing.high - timing.low) * 500:.{digits}f}"
