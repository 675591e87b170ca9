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
from jrcnn.training.workdir import BEST_FILE, claim
from jrcnn.visualization.drawing import draw_detections, save_drawing

DRAWN_EXAMPLES = 8


class Outputs:
    def __init__(self, workdir: Path, plan: Plan, checkpoints: Checkpoints) -> None:
        self.workdir, self.plan, self.checkpoints = workdir, plan, checkpoints
        self.log = RunLog(
            workdir / "metrics.jsonl",
            start=checkpoints.latest_step(),
            steps=plan.steps,
            batch_size=plan.batch_size,
        )

    def write_model(self, params: Params, name: str = FILE_NAME) -> None:
        write_model(self.workdir / name, trained_model(self.plan, params))

    def is_validated(self, step: int) -> bool:
        return any(row["step"] == step and "map" in row for row in self.log.rows)

    def write_validation(self, step: int, result: Validation, params: Params) -> None:
        """The row comes last: once it stands, the rest does."""
        loss, scores, predictions = result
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
