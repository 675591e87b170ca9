"""A training run, from its config to its model file."""

import math
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path

import jax

from jrcnn.cache import cache_compilations
from jrcnn.config import Config
from jrcnn.data.order import TrainingOrder
from jrcnn.data.photos import load_record_photo
from jrcnn.data.prefetch import prefetch
from jrcnn.inference.detector import Detector
from jrcnn.inference.model_file import FILE_NAME, TrainedModel, write_model
from jrcnn.model.losses import Losses
from jrcnn.model.parameters import init_params, param_shapes, unflatten
from jrcnn.padded import Batch
from jrcnn.training.checkpoints import Checkpoints, require_finite
from jrcnn.training.logs import RunLog, say
from jrcnn.training.optimizer import make_optimizer, make_schedule
from jrcnn.training.parallel import DataParallel
from jrcnn.training.plan import Plan, make_plan
from jrcnn.training.step import TrainState, initial_state, train_step
from jrcnn.training.validation import Validator
from jrcnn.training.workdir import claim
from jrcnn.visualization.drawing import draw_detections, save_drawing

DRAWN_EXAMPLES = 8


def train(config: Config, workdir: str | PathLike) -> Detector:
    """Trains on all local devices, resuming from the checkpoint in `workdir` if there is one.

    `workdir` gets `model.safetensors`, `metrics.jsonl`, `checkpoints/`, `run.json`, and drawn
    validation photos in `examples/`.
    """
    cache_compilations()
    workdir, parallel = Path(workdir).expanduser(), DataParallel()
    plan = make_plan(config, len(parallel.devices))
    with (
        claim(workdir, plan.identity()),
        closing(Checkpoints(workdir / "checkpoints", config.train.checkpoint_every)) as checkpoints,
    ):
        say(plan.describe())
        return Detector(_Run(plan, workdir, parallel, checkpoints).finish())


class _Run:
    def __init__(
        self, plan: Plan, workdir: Path, parallel: DataParallel, checkpoints: Checkpoints
    ) -> None:
        self.plan, self.workdir = plan, workdir
        self.parallel, self.checkpoints = parallel, checkpoints
        self.config = plan.config.train
        self.schedule = make_schedule(self.config, steps=plan.steps, batch_size=plan.batch_size)
        self.optimizer = make_optimizer(self.config, self.schedule)
        self.order = TrainingOrder(plan.train_data.canvases, plan.batch_size, self.config.seed)
        self.validator = Validator(plan, plan.val_data, parallel) if plan.val_data else None
        self.start = checkpoints.latest_step()
        self.state = self._first_state()
        self.log = RunLog(
            workdir / "metrics.jsonl",
            start=self.start,
            steps=plan.steps,
            batch_size=plan.batch_size,
        )

    def finish(self) -> TrainedModel:
        plan = self.plan
        with closing(self.log):
            self._take_steps()
        params = jax.device_get(self.state.params)
        trained = TrainedModel(plan.model.config, plan.resize, plan.classes, params)
        write_model(self.workdir / FILE_NAME, trained)
        say(f"wrote {self.workdir / FILE_NAME}")
        self._validate(plan.steps)
        return trained

    def _first_state(self) -> TrainState:
        model = self.plan.model
        state_of = partial(initial_state, model, self.config, self.optimizer)
        if self.start:
            say(f"resuming after step {self.start}")
            shapes = jax.eval_shape(state_of, unflatten(param_shapes(model)))
            return self.checkpoints.restore(shapes, self.parallel.replicated)
        params = init_params(model, jax.random.key(self.config.seed), self.config.pretrained)
        return self.parallel.replicate(state_of(params))

    def _take_steps(self) -> None:
        plan = self.plan
        update = self.parallel.update(partial(train_step, plan.model, self.config, self.optimizer))
        running = None
        batches = prefetch(self._load, range(self.start, plan.steps))
        for step, batch in enumerate(batches, self.start + 1):
            previous = running
            self.state, running = update(self.state, batch)
            # Waiting for the step before, not this one, leaves the devices with work to do.
            if previous is not None:
                self._count(step - 1, previous)
            is_last = step == plan.steps
            validate = step % plan.eval_every == 0 and not is_last
            save = self.checkpoints.is_due(step) or is_last
            if validate or save:
                self._count(step, running)
                running = None
            if validate:
                self._validate(step)
            if save:
                self.checkpoints.save(step, self.state)

    def _load(self, step: int) -> Batch:
        flips = self.order.flips(step) & self.plan.config.data.flip
        return self.parallel.split(self.plan.train_data.load(self.order.indices(step), flips))

    def _count(self, step: int, losses: Losses) -> None:
        losses = jax.device_get(losses)
        require_finite(math.isfinite(losses.total), step)
        self.log.count_step(losses)
        if step % self.config.log_every == 0 or step == self.plan.steps:
            self.log.write_training(step, float(self.schedule(step - 1)))

    def _validate(self, step: int) -> None:
        if self.validator is None:
            return
        loss, scores, predictions = self.validator(self.state.params)
        if not any(row["step"] == step and "map" in row for row in self.log.rows):
            self.log.write(step, val_loss=loss, **scores._asdict())
        folder = self.workdir / "examples"
        records = self.validator.data.records[:DRAWN_EXAMPLES]
        for record, found in zip(records, predictions, strict=False):
            picture = draw_detections(load_record_photo(record), found)
            save_drawing(picture, folder / f"{record.id}.jpg")
        say(f"step {step}: mAP {scores.map:.4f}, validation loss {loss:.3f}; pictures in {folder}")
