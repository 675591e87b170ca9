import json
from dataclasses import replace
from io import BytesIO
from itertools import count

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageSequence

import jrcnn
from jrcnn.data.prefetch import THREADS
from jrcnn.evaluation.overlap import ious
from jrcnn.inference.batching import BATCHES_AT_ONCE
from jrcnn.inference.model_file import write_model
from tests.helpers import run_cli, write_voc

PIXELS = np.random.default_rng(0).integers(256, size=(96, 120, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def detector(model_file):
    return jrcnn.load(model_file)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos/deeper").mkdir(parents=True)
    for name in ("a.jpg", "a.PNG", "deeper/a.jpg"):
        Image.fromarray(PIXELS).save(tmp_path / "photos" / name)
    (tmp_path / "photos/notes.txt").write_text("not a photo")
    return tmp_path / "photos"


def test_predict_is_infer_in_the_photos_own_pixels(detector, photos):
    images, sizes = detector.preprocess([PIXELS])
    assert (images.shape, images.dtype, sizes.tolist()) == ((1, 48, 64, 3), np.uint8, [[48, 60]])
    padded = detector.infer(detector.params, images, sizes)
    assert padded.valid.sum() > 5
    for found in detector.predict([PIXELS, photos / "a.PNG", Image.fromarray(PIXELS)]):
        assert_allclose(found.boxes, 2 * padded.boxes[padded.valid])
        assert_array_equal(found.scores, padded.scores[padded.valid])
        assert found.names == tuple(("cat", "犬", "<b>")[label] for label in found.labels)


def test_scoring_settings_replace_the_models_own(
    detector, trained, model_file, photos, tmp_path, capsys
):
    scoring = {"score_with_objectness": True, "nms_iou": 0.6, "vote_iou": 0.4}
    stored = tmp_path / "stored.safetensors"
    write_model(stored, trained._replace(config=replace(trained.config, **scoring)))
    [own], [expected] = detector.predict([PIXELS]), jrcnn.load(stored).predict([PIXELS])
    assert 0 < expected.scores[0] < own.scores[0]
    [found] = jrcnn.load(model_file, **scoring).predict([PIXELS])
    assert_array_equal(found.boxes, expected.boxes)
    on = "--score-with-objectness=True", "--nms-iou=0.6", "--vote-iou=0.4"
    off = "--score-with-objectness=False", f"--nms-iou={trained.config.nms_iou}", "--vote-iou=0"
    for model, flags, wanted in ((model_file, on, expected), (stored, off, own)):
        row = json.loads(run_cli(capsys, "predict", model, photos / "a.PNG", "--json", *flags)[1])
        assert (row["boxes"], row["scores"]) == (wanted.boxes.tolist(), wanted.scores.tolist())
    for wrong in ({"anchor_ratios": (1,)}, {"vote_iou": 2}, {"score_with_objectness": "no"}):
        with pytest.raises(jrcnn.InputError, match=next(iter(wrong))):
            jrcnn.load(model_file, **wrong)


def test_a_model_that_stored_none_for_a_switch_opens(detector, trained, tmp_path):
    config = replace(trained.config, score_with_objectness=None)
    write_model(tmp_path / "m.safetensors", trained._replace(config=config))
    [found] = jrcnn.load(tmp_path / "m.safetensors").predict([PIXELS])
    assert_array_equal(found.scores, detector.predict([PIXELS])[0].scores)


def test_mixed_orientations_share_a_canvas(detector):
    images, sizes = detector.preprocess([PIXELS, PIXELS.swapaxes(0, 1)])
    assert (images.shape, sizes.tolist()) == ((2, 64, 64, 3), [[48, 60], [60, 48]])


@pytest.mark.parametrize(
    ("precision", "vnni"), [("bfloat16", False), ("int8", False), ("int8", True)]
)
def test_lower_precisions_find_the_same_best_score(
    detector, model_file, monkeypatch, precision, vnni
):
    monkeypatch.setattr("jrcnn.inference.precision.has_int8_instructions", lambda: vnni)
    rounded = jrcnn.load(model_file, precision)
    assert rounded.params["roi_head"]["fc6"]["kernel"].dtype == precision
    assert (rounded.params["rpn"]["conv"]["kernel"].dtype == np.int8) == vnni
    [exact], [rough] = (d.predict([PIXELS]) for d in (detector, rounded))
    assert rough.boxes.dtype == rough.scores.dtype == np.float32
    assert 0 < abs(rough.scores[0] - exact.scores[0]) < 0.03


def test_wrong_arguments_are_named(detector, model_file):
    assert detector.predict([]) == []
    for photo in (PIXELS, "a.jpg"):
        with pytest.raises(jrcnn.InputError, match="list of photos"):
            detector.predict(photo)
    for option in ({"classes": ["dog"]}, {"score_threshold": 50}, {"tile": 1}, {"batch_size": 0}):
        with pytest.raises(jrcnn.InputError, match=next(iter(option))[:4]):
            detector.predict([PIXELS], **option)
    with pytest.raises(jrcnn.InputError, match="precision"):
        jrcnn.load(model_file, "float8")


def test_the_command_prints_json_and_draws_every_photo(detector, model_file, photos, capsys):
    for _ in range(2):  # the second call must not take the first one's pictures for photos
        status, out, _ = run_cli(
            capsys, "predict", model_file, photos, f"--output={photos}/out", "--json"
        )
        lines = [json.loads(line) for line in out.splitlines()]
        assert (status, len(lines)) == (0, 3)
    [found] = detector.predict([lines[0]["image"]])
    assert list(lines[0]) == ["image", "boxes", "scores", "names"]
    assert (lines[0]["boxes"], lines[0]["names"]) == (found.boxes.tolist(), list(found.names))
    drawn = {str(path.relative_to(photos / "out")) for path in (photos / "out").rglob("*.jpg")}
    assert drawn == {"a.jpg", "a-2.jpg", "deeper/a.jpg"}


def test_the_command_never_draws_over_a_photo(model_file, photos, capsys):
    for inputs in (photos, photos / "deeper"):
        status, _, error = run_cli(capsys, "predict", model_file, inputs, f"--output={photos}")
        assert status == 1 and "would be overwritten" in error


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_the_command_turns_a_photo_upright(detector, model_file, tmp_path, capsys, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = np.rot90(PIXELS, {3: 2, 6: 1, 8: 3}[orientation])
    Image.fromarray(stored).save(path := tmp_path / "phone.png", exif=exif)
    expected = detector.predict([PIXELS])[0].boxes
    printed = json.loads(run_cli(capsys, "predict", model_file, path, "--json")[1])
    assert_array_equal(printed["boxes"], expected)
    with Image.open(path) as image:
        for photo in (path, image, image):  # the caller's image keeps its tag
            assert_array_equal(detector.predict([photo])[0].boxes, expected)


def test_eval_sees_a_photo_the_way_up_that_it_was_annotated(detector, model_file, tmp_path, capsys):
    [found] = detector.predict([PIXELS])
    best = [(found.names[0].replace("<", "&lt;"), found.boxes[0] + [1, 1, 0, 0], 0)]
    data = write_voc(tmp_path, {"a": best}, {"test": ["a"]}, size=PIXELS.shape[:2])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(data / "JPEGImages/a.jpg", "PNG", exif=exif)
    assert (
        json.loads(run_cli(capsys, "eval", model_file, f"--data={data}", "--json")[1])["map"] == 1
    )


def test_photos_of_mixed_shapes_come_back_in_order_from_all_devices(detector):
    rng = np.random.default_rng(1)
    photos = [rng.integers(256, size=(96, 120, 3), dtype=np.uint8) for _ in range(9)]
    photos[1::3] = [photo.swapaxes(0, 1) for photo in photos[1::3]]
    for photo, found in zip(photos, detector.stream(iter(photos)), strict=True):
        [alone] = detector.predict([photo])
        assert found.names == alone.names
        assert_allclose(found.boxes, alone.boxes, atol=1e-3)


def test_a_stream_reads_only_a_little_ahead(detector):
    counter = count()
    next(detector.stream(PIXELS for _ in counter))
    assert next(counter) <= 4 * BATCHES_AT_ONCE + 2 * (THREADS + 1)


def frames_of_one_file(frames):
    file = BytesIO()
    first, *others = map(Image.fromarray, frames)
    first.save(file, "TIFF", save_all=True, append_images=others)
    return ImageSequence.Iterator(Image.open(file))


def one_buffer_refilled(frames):
    buffer = np.empty_like(frames[0])
    for frame in frames:
        buffer[:] = frame
        yield buffer


def files_closed_after_use(frames):
    for frame in frames:
        with BytesIO() as file:
            Image.fromarray(frame).save(file, "PNG")
            yield Image.open(file)
            yield file


@pytest.mark.parametrize("tile", [None, 200])
@pytest.mark.parametrize(
    ("source", "repeats"),
    [(frames_of_one_file, 1), (one_buffer_refilled, 1), (files_closed_after_use, 2)],
)
def test_a_photo_may_change_once_the_next_is_asked_for(detector, source, repeats, tile):
    frames = np.random.default_rng(0).integers(256, size=(6, *PIXELS.shape), dtype=np.uint8)
    expected = detector.predict(frames.repeat(repeats, 0), tile=tile)
    for found, wanted in zip(detector.predict(source(frames), tile=tile), expected, strict=True):
        assert_array_equal(found.boxes, wanted.boxes)


def test_one_unread_image_may_be_given_several_times(detector, tmp_path):
    Image.fromarray(PIXELS).resize((1200, 960)).save(path := tmp_path / "large.jpg")
    with Image.open(path) as image:
        images, _ = detector.preprocess([image] * 4)
    assert_array_equal(images, detector.preprocess([path])[0].repeat(4, 0))


def test_options_and_details(detector):
    [every] = detector.predict([PIXELS], details=True)
    assert_allclose(every.probabilities[range(len(every.scores)), every.labels], every.scores, 1e-6)
    head = detector.params["predictor"]["classes"]
    logits = every.features @ head["kernel"] + head["bias"]
    assert_allclose(jax.nn.softmax(logits)[:, 1:], every.probabilities, atol=1e-5)

    [sure] = detector.predict([PIXELS], score_threshold=every.scores[3])
    assert_array_equal(sure.boxes, every.boxes[:3])
    [cats] = detector.predict([PIXELS], classes=["CAT"])
    assert set(cats.names) == {"cat"} != set(every.names)
    [apart] = detector.predict([PIXELS], class_agnostic=True)
    overlap = [np.triu(ious(x.boxes, x.boxes), 1).max() for x in (apart, every)]
    assert overlap[0] <= 0.3 < overlap[1]


def test_a_tile_is_seen_as_a_photo_of_its_own(detector):
    wide = np.concatenate([PIXELS[:, :96], PIXELS[::-1, :96]], 1)
    [tiled] = detector.predict([wide], tile=96, tile_overlap=0, details=True)
    [right] = detector.predict([wide[:, 96:]])
    shared = abs(tiled.boxes[:, None] - np.add(right.boxes, [96, 0, 96, 0])).max(-1).min(0) < 1e-3
    assert shared.sum() >= 3 and len(tiled.features) == len(tiled.names)


def test_a_bad_photo_is_reported_and_the_rest_go_on(model_file, photos, capsys):
    (photos / "a-cut.jpg").write_bytes((photos / "a.jpg").read_bytes()[:900])
    flags = "--json", "--classes=犬, cat", "--score-threshold=0.1"
    status, out, error = run_cli(capsys, "predict", model_file, photos, *flags)
    lines = [json.loads(line) for line in out.splitlines()]
    assert (status, len(lines)) == (1, 3) and "a-cut.jpg" in error and "1 of 4" in error
    assert all(min(line["scores"]) > 0.1 and "<b>" not in line["names"] for line in lines)
