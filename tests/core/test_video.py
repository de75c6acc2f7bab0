from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from clip_fixtures import IMAGES, has_images, read_frames
from sonoskill.clips import open_clip
from sonoskill.clips.video import read_video
from sonoskill.errors import InputError
from support import write_video


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "h264"),
        ("a.mov", "h264"),
        ("a.avi", "h264"),
        ("a.avi", "mpeg4"),
        ("a.webm", "vp9"),
        ("a.wmv", "wmv2"),
        ("a.ts", "h264"),
        ("a.m2ts", "h264"),
        ("a.mpg", "mpeg2video"),
        ("a.flv", "flv"),
        ("a.flv", "h264"),
    ],
)
def test_video_each_container_gives_all_frame_times(tmp_path, name, codec):
    frames = read_frames(write_video(tmp_path / name, IMAGES, codec, "yuv420p"))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(30) / 30, abs=1e-3)
    assert frames[0].pixels.mean() == pytest.approx(IMAGES[0].mean(), abs=1.5)


def test_video_uneven_timestamps_are_preserved(tmp_path):
    times = {"times_ms": [1000, 1040, 1500], "time_base": Fraction(1, 1000)}
    frames = read_frames(write_video(tmp_path / "a.mkv", IMAGES[:3], **times))
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.04, 0.5])


def test_video_non_square_pixels_are_resampled(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", IMAGES, "h264", "yuv420p", sample_aspect_ratio=Fraction(3, 2)
    )
    assert read_frames(path)[0].pixels.shape[:2] == (120, 240)


@pytest.mark.parametrize(
    ("name", "container"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mkv", {}),
        ("a.avi", {}),
        ("a.wmv", {}),
    ],
)
def test_video_truncated_file_raises(tmp_path, name, container):
    path = write_video(tmp_path / name, IMAGES * 3, "mpeg4", "yuv420p", container=container)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="truncated"):
        read_frames(path)


@pytest.mark.parametrize("prefix", ["", "G" * 1024 + "\n", "GIF89a\n"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_video_playlist_raises(tmp_path, playlist, prefix):
    write_video(tmp_path / "other.ts", IMAGES, "h264", "yuv420p")
    (path := tmp_path / "a.m3u8").write_text(prefix + playlist)
    with pytest.raises(InputError):
        read_frames(path)
    with pytest.raises(InputError):  # A DICOM file's video comes here without a signature check.
        list(read_video(path))


@pytest.mark.parametrize(("codec", "b_frames"), [("mpeg4", 0), ("mpeg4", 2), ("h264", 2)])
def test_video_avi_dropped_frames_preserve_times(tmp_path, codec, b_frames):
    slots = [*range(15), *range(25, 40)]
    settings = {"time_base": Fraction(1, 30), "max_b_frames": b_frames}
    frames = read_frames(
        write_video(tmp_path / "a.avi", IMAGES, codec, "yuv420p", slots, **settings)
    )
    assert [30 * frame.time_s for frame in frames] == pytest.approx(slots)


def test_video_avi_ending_in_dropped_frames_is_complete(tmp_path):
    with av.open(path := tmp_path / "a.avi", "w") as container:
        stream = container.add_stream("mpeg4", 30, width=160, height=120)
        for image in [*IMAGES, None]:
            frame = None if image is None else av.VideoFrame.from_ndarray(image, "gray")
            container.mux(stream.encode(frame))
        dropped = av.Packet(0)
        dropped.stream, dropped.time_base, dropped.pts, dropped.dts = (
            stream,
            Fraction(1, 30),
            60,
            60,
        )
        container.mux(dropped)
    assert len(read_frames(path)) == 30


def test_video_cut_and_concatenated_transport_stream_is_continuous(tmp_path):
    data = write_video(tmp_path / "a.ts", IMAGES, "h264", "yuv420p", gop_size=10).read_bytes()
    (tmp_path / "b.ts").write_bytes(data[188 * 10 :] + data)
    times_s = [frame.time_s for frame in read_frames(tmp_path / "b.ts")]
    assert times_s == pytest.approx(np.arange(50) / 30, abs=1e-3)


def test_video_colour_is_preserved_and_grey_has_one_channel(tmp_path):
    red = cv2.circle(np.dstack([IMAGES[0]] * 3), (80, 60), 9, (0, 0, 255), -1)
    coloured, grey = (
        read_frames(write_video(tmp_path / f"{number}.mkv", [image], "ffv1", "yuv420p"))[0].pixels
        for number, image in enumerate([red, IMAGES[0]])
    )
    assert coloured[60, 80].tolist() == pytest.approx([0, 0, 255], abs=4)
    assert np.abs(grey.astype(int) - IMAGES[0]).max() <= 2


def encode_video(path, images=IMAGES, codec="h264", **settings):
    return write_video(path, images, codec, "yuv420p", **settings)


def compute_error(pixels, expected_pixels):
    assert pixels.shape == expected_pixels.shape
    return np.abs(pixels.astype(int) - expected_pixels).mean()


@pytest.mark.parametrize("codec", ["h264", "mpeg2video"])
def test_video_aspect_change_applies_from_its_frame(tmp_path, codec):
    segments = [
        encode_video(
            tmp_path / "a.ts", codec=codec, gop_size=10, sample_aspect_ratio=aspect
        ).read_bytes()
        for aspect in (Fraction(1), Fraction(4, 3), Fraction(1))
    ]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(segments))
    widths = [frame.pixels.shape[1] for frame in read_frames(path)]
    assert widths == [160] * 30 + [213] * 30 + [160] * 30


@pytest.mark.parametrize(
    ("aspect", "expected"),
    [(Fraction(1), False), (Fraction(999, 1000), False), (Fraction(4, 3), True)],
)
def test_video_aspect_is_declared_only_if_non_square(tmp_path, aspect, expected):
    with open_clip(encode_video(tmp_path / "a.mp4", sample_aspect_ratio=aspect)) as clip:
        assert clip.info.aspect_declared is expected


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_video_display_matrix_gives_upright_frames(tmp_path, quarter_turns, is_mirrored):
    expected_pixels = IMAGES[0]
    stored_pixels = np.rot90(expected_pixels[:, :: -1 if is_mirrored else 1], -quarter_turns).copy()
    with av.open(path := tmp_path / "a.mp4", "w") as container:
        height, width = stored_pixels.shape
        stream = container.add_stream("h264", 30, width=width, height=height, options={"qp": "0"})
        stream.set_display_rotation(90 * quarter_turns, hflip=is_mirrored)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(stored_pixels, "gray")))
        container.mux(stream.encode())
    assert compute_error(read_frames(path)[0].pixels, expected_pixels) < 1


@pytest.mark.parametrize("field_order", ["tff", "bff"])
def test_video_interlaced_motion_has_no_combing(tmp_path, field_order):
    """The anatomy moves 6 pixels between fields, beside a static ruler of one-row ticks."""
    fields = np.array([np.roll(IMAGES[0], 6 * index, axis=1) for index in range(12)])
    fields[:, :, :16] = 0
    fields[:, ::15, :8] = 255
    combed_images, second_field_row = fields[::2].copy(), int(field_order == "tff")
    combed_images[:, second_field_row::2] = fields[1::2, second_field_row::2]
    with av.open(path := tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 30, width=160, height=120, pix_fmt="gray")
        graph = av.filter.Graph()
        source = graph.add_buffer(width=160, height=120, format="gray", time_base=Fraction(1, 30))
        graph.link_nodes(source, graph.add("setfield", field_order), graph.add("buffersink"))
        graph.configure()
        for image in combed_images:
            graph.vpush(av.VideoFrame.from_ndarray(image, "gray"))
            container.mux(stream.encode(graph.vpull()))
        container.mux(stream.encode())
    frames = read_frames(path)
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(6) / 30, abs=1e-3)
    pixels = np.array([frame.pixels for frame in frames])[1:-1]
    assert compute_error(pixels, fields[2:-2:2]) < compute_error(combed_images, fields[::2]) / 2
    assert np.array_equal(pixels[..., :8], fields[2:-2:2, :, :8])


@pytest.mark.parametrize(
    ("name", "container_options"),
    [
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mp4", {"movflags": "frag_keyframe"}),
        ("a.mkv", {"live": "1"}),
        ("a.ts", {}),
    ],
)
def test_video_interrupted_recording_gives_complete_frames(tmp_path, name, container_options):
    path = encode_video(tmp_path / name, gop_size=6, max_b_frames=0, container=container_options)
    expected_images, data = [frame.pixels for frame in read_frames(path)], path.read_bytes()
    with av.open(path) as container:
        packet_offsets = [packet.pos for packet in container.demux() if packet.size]
    for size in range(packet_offsets[7] + 1, len(data), len(data) // 47):
        path.write_bytes(data[:size])
        frames = read_frames(path)
        assert len(frames) >= sum(offset < size for offset in packet_offsets) - 1
        assert has_images(frames, expected_images[: len(frames)])


def test_video_fragmented_mp4_warns_only_if_cut(tmp_path, caplog):
    options = {"movflags": "frag_keyframe+empty_moov"}
    path = encode_video(tmp_path / "a.mp4", gop_size=6, container=options)
    assert (len(read_frames(path)), caplog.text) == (30, "")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    read_frames(path)
    assert "recording was interrupted" in caplog.text
