import itertools
import re
from fractions import Fraction

import cv2
import numpy as np
import PIL.Image
import pytest
import skimage.data
import torch

from examples import cuts, motion, videos
from tests.support import random


def run_motion(monkeypatch, tmp_path, *arguments):
    output = tmp_path / "motion.png"
    monkeypatch.setattr("sys.argv", ["motion", *map(str, arguments), "--output", str(output)])
    motion.main()
    return cv2.imread(str(output))


@pytest.mark.parametrize("frames_in_a_batch", [0, 1, 4, 100])
def test_motion_equals_numpy_across_batches(real_device, monkeypatch, frames_in_a_batch):
    frames = random((11, 8, 6, 3), torch.uint8)
    monkeypatch.setattr(motion, "BATCH_BYTES", frames_in_a_batch * frames[0].nbytes)
    results = [motion.compare(batch, 150) for batch in motion.batches(frames, real_device)]
    change, share = (torch.cat(parts).cpu() for parts in zip(*results, strict=True))
    difference = np.abs(np.diff(frames.numpy().astype(int), axis=0))
    np.testing.assert_allclose(change, difference.mean((1, 2, 3)), rtol=1e-6)
    np.testing.assert_allclose(share, (difference.max(3) > 150).mean((1, 2)), rtol=1e-6)


def test_motion_streams_an_endless_video_and_shrinks_large_frames():
    endless = itertools.repeat(torch.zeros(1080, 1920, 3, dtype=torch.uint8))
    first, second = itertools.islice(motion.batches(endless, "cpu"), 2)
    assert (first.shape, second.shape) == ((10, 270, 480, 3), (11, 270, 480, 3))


def test_motion_finds_the_cuts_in_a_file_and_marks_them(tmp_path, monkeypatch, capsys):
    path = tmp_path / "shots.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 20, (320, 240))
    for frame in videos.sample_video().frames:
        writer.write(frame.contiguous().numpy())
    writer.release()
    picture = run_motion(monkeypatch, tmp_path, path)
    printed = capsys.readouterr()
    assert re.findall(r"frame (\d+), at (\S+) s", printed.out) == [("60", "3.00"), ("120", "6.00")]
    assert "180/180" in printed.err
    blue, _, red = picture.astype(int).transpose(2, 0, 1)
    marked_columns = np.flatnonzero((red - blue > 60).sum(0) > 50)
    assert (np.diff(marked_columns) > 2).sum() == 1


def test_motion_does_not_take_fast_movement_for_cuts():
    changes = [1, 2, 9, 20, 30, 35, 35, 30, 20, 9, 2, 1, 1, 1, 1, 40, 1, 1]
    thumbnails = [bytes([grey % 256]) for grey in itertools.accumulate(changes, initial=0)]
    assert cuts.find_cuts(changes, thumbnails) == [16]


def test_an_interrupted_motion_run_plots_what_it_read(tmp_path, monkeypatch, capsys):
    def frames():
        yield from random((5, 4, 4, 3), torch.uint8)
        raise KeyboardInterrupt

    monkeypatch.setattr(motion, "BATCH_BYTES", 1)
    monkeypatch.setattr(motion, "sample_video", lambda: videos.Video(frames(), range(5), 9, 1))
    assert run_motion(monkeypatch, tmp_path).std() > 5
    printed = capsys.readouterr()
    assert "Frames: 5." in printed.out
    assert "Warning" not in printed.err


@pytest.mark.parametrize(
    ("name", "reason"),
    [("missing.mp4", "no such file"), ("empty.mp4", "not a video"), ("still.gif", "two frames")],
)
def test_motion_says_why_it_refuses_a_file(tmp_path, monkeypatch, capsys, name, reason):
    (tmp_path / "empty.mp4").touch()
    PIL.Image.new("L", (20, 16)).save(tmp_path / "still.gif")
    with pytest.raises(SystemExit):
        run_motion(monkeypatch, tmp_path, tmp_path / name)
    assert reason in capsys.readouterr().err
    assert not (tmp_path / "motion.png").exists()


def pan(photo, count, step=6):
    return [photo[:240, step * i : step * i + 240] for i in range(count)]


def write_video(path, frames, times=None, **options):
    """As H.264, with each frame's time in milliseconds."""
    av = pytest.importorskip("av")
    with av.open(path, "w", options=options) as file:
        stream = file.add_stream("libx264", rate=30, width=240, height=240)
        stream.codec_context.time_base = Fraction(1, 1000)
        for pixels, time in zip(frames, times or itertools.count(0, 1000 / 30), strict=False):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = round(time), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    """Gives the frame and the time of each cut in a file, and any warning."""

    def run(path):
        run_motion(monkeypatch, tmp_path, path)
        printed = capsys.readouterr()
        found = [(int(n), time) for n, time in re.findall(r"frame (\d+), at (\S+) s", printed.out)]
        return found, printed.err.partition("Warning: ")[2]

    return run


@pytest.mark.parametrize("repeats", [(2,), (2, 3), (6,)], ids=str)
def test_repeated_frames_are_no_cuts(tmp_path, report, repeats):
    shots = pan(skimage.data.astronaut(), 16) + pan(skimage.data.coffee(), 16)
    frames = [x for x, n in zip(shots, itertools.cycle(repeats)) for _ in range(n)]
    found, warning = report(write_video(tmp_path / "pan.mp4", frames))
    assert ([frame for frame, _ in found], warning) == ([len(frames) // 2], "")


def test_the_slides_of_a_show_are_cuts(tmp_path, report):
    slides = [skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea()] * 2
    frames = [x for slide in slides for x in pan(slide, 12, step=0)]
    found, _ = report(write_video(tmp_path / "show.mp4", frames))
    assert [frame for frame, _ in found] == [12, 24, 36, 48, 60]


@pytest.mark.parametrize("length", [1, 2])
def test_a_flash_is_no_cut_unless_the_shot_changes(tmp_path, report, length):
    frames = pan(skimage.data.astronaut(), 40, 2) + pan(skimage.data.coffee(), 20, 2)
    for i in (*range(15, 15 + length), *range(40 - length, 40)):
        frames[i] = frames[i] // 2 + 128
    found, _ = report(write_video(tmp_path / "flash.mp4", frames))
    assert [frame for frame, _ in found] == [40 - length]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_variable_frame_rate_gives_true_times_and_no_warning(tmp_path, report, suffix):
    frames = pan(skimage.data.astronaut(), 30, 2) + pan(skimage.data.coffee(), 60, 2)
    times = [*range(0, 6000, 200), *range(6000, 7200, 20)]
    assert report(write_video(tmp_path / f"phone.{suffix}", frames, times)) == ([(30, "6.00")], "")


@pytest.mark.parametrize("suffix", ["avi", "flv", "h264"])
def test_whole_files_with_poor_stamps_give_rising_times_and_no_warning(tmp_path, suffix):
    video = videos.open_video(
        write_video(tmp_path / f"a.{suffix}", pan(skimage.data.astronaut(), 30))
    )
    assert len(list(video.frames)) == 30
    assert np.allclose(np.diff(video.times), 1 / 30, atol=0.01)
    assert videos.missing_end(video) is None


@pytest.mark.parametrize(("suffix", "options"), [("mp4", {"movflags": "faststart"}), ("mkv", {})])
def test_a_file_that_was_cut_short_is_reported(tmp_path, report, suffix, options):
    frames = list(random((60, 240, 240, 3), torch.uint8).numpy())
    path = write_video(tmp_path / f"short.{suffix}", frames, **options)
    assert report(path)[1] == ""
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert re.match(r"the file states 2.00 s, .* of about 60; it may be cut short", report(path)[1])


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("bad", [1, 5])
def test_reading_goes_on_after_bad_frames(tmp_path, report, suffix, bad):
    frames = pan(skimage.data.astronaut(), 60, 2) + pan(skimage.data.coffee(), 30, 2)
    path = write_video(tmp_path / f"damaged.{suffix}", frames)
    data = path.read_bytes()
    with pytest.importorskip("av").open(path) as file:
        for packet in [*map(bytes, file.demux())][20 : 20 + bad]:
            data = data.replace(packet, b"\xff" * len(packet))
    path.write_bytes(data)
    found, warning = report(path)
    assert found[-1] == (60 - bad, "2.00")
    assert re.fullmatch(
        rf"frames that could not be read.*: {bad}, the first near 0.\d+ s\n", warning
    )
