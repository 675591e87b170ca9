"""Everything that a run writes into its directory."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import jax

from jrcnn.inference.model_file import FILE_NAME, TrainedModel, write_model
from jrcnn.messages import say
from jrcnn.model.faster_rcnn import Params
from jrcnn.training.checkpoints import Checkpoints
from jrcnn.training.logs import RunLog
from jrcnn.training.plan import Plan
from jrcnn.training.validation import Validation
from jrcnn.training.workdir import BEST_FILE, METRICS_FILE, REPORT_FILE, claim
from jrcnn.visualization.drawing import draw_detections, save_drawing
from jrcnn.visualization.pages import may_replace
from jrcnn.visualization.report import Scored, write_report

DRAWN_EXAMPLES = 8


class Outputs:
    def __init__(self, workdir: Path, plan: Plan, checkpoints: Checkpoints) -> None:
        self.workdir, self.plan, self.checkpoints = workdir, plan, checkpoints
        self.log = RunLog(
            workdir / METRICS_FILE,
            start=checkpoints.latest_step(),
            steps=plan.steps,
            batch_size=plan.batch_size,
        )

    def write_model(self, params: Params, name: str = FILE_NAME) -> None:
        write_model(self.workdir / name, trained_model(self.plan, params))

    def is_validated(self, step: int) -> bool:
        return any(row["step"] == step and "map" in row for row in self.log.rows)

    def write_validation(self, step: int, result: Validation, params: Params) -> None:
        """The row comes after the best model: once it stands, that does."""
        loss, (scores, _, predictions, _) = result
        if scores.map >= max((row["map"] for row in self.log.rows if "map" in row), default=0):
            self.write_model(params, BEST_FILE)
        folder, data = self.workdir / "examples", self.plan.val_data
        assert data
        for record, found in zip(data.records[:DRAWN_EXAMPLES], predictions, strict=False):
            picture = draw_detections(data.photos.load(record)[0], found)
            save_drawing(picture, folder / f"{record.id.replace('/', '_')}.jpg")
        if not self.is_validated(step):
            self.log.write(step, val_loss=loss, **scores.as_json())
        say(f"step {step}: mAP {scores.map:.4f}, validation loss {loss:.3f}; pictures in {folder}")
        self.write_report(step, Scored(data.records, result.results, self.plan.config.data.metric))

    def write_report(self, step: int, scored: Scored | None = None) -> None:
        path, title = self.workdir / REPORT_FILE, f"{self.workdir.resolve().name}, step {step}"
        if may_replace(path):  # or else it is the user's own
            write_report(path, title, self.log.rows, scored)
            if step == self.plan.steps:
                say(f"wrote {path}")


@contextmanager
def open_outputs(workdir: Path, plan: Plan) -> Iterator[Outputs]:
    """On leaving, the last checkpoint has been written."""
    with (
        claim(workdir, plan.identity()),
        closing(Checkpoints(workdir / "checkpoints", plan.config.train.checkpoint_every)) as saved,
    ):
        say("\n".join(plan.describe()))
        outputs = Outputs(workdir, plan, saved)
        with closing(outputs.log):
            yield outputs


def trained_model(plan: Plan, params: Params) -> TrainedModel:
    return TrainedModel(plan.model.config, plan.resize, plan.classes, jax.device_get(params))
