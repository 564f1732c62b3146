"""Videos in folders, manifests, shards and Parquet, on a disk and behind a URL."""

import functools
import os

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from servers import Files, no_settings  # noqa: F401
from support import command, tar
from videos import encode, folder_of, made, numbers, remux

import forebay as fb

KINDS = ["*h264", "vp9", "av1", "*hevc, open groups"]


@functools.cache
def long_video(container="mp4"):
    """2,400 frames in 5 MB, which show their numbers modulo 40."""

    def repeat(packets):
        length, copies = 40 * packets[0].duration, []
        for turn in range(60):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts = packet.pts + turn * length, packet.dts + turn * length
                copy.time_base, copy.duration, copy.is_keyframe = (
                    packet.time_base,
                    packet.duration,
                    packet.is_keyframe,
                )
                copies.append(copy)
        return copies

    return remux(encode(options={"crf": "10"}), container, repeat)


def loader_of(dataset, field="video", **options):
    def transform(sample):
        return fb.decode_video(sample[field], 3, stride=2), sample["index"], sample["valid"]

    return fb.Loader(
        dataset, transform, **{"batch_size": 4, "device": "cpu", "framework": "numpy", **options}
    )


def shown(batches):
    return [numbers(clip) for clips, *_ in batches for clip in clips]


def test_a_folder(tmp_path):
    root = folder_of(tmp_path, [made(kind) for kind in KINDS])
    for name in ["class0/poster.jpg", "class0/._000.mp4", "class1/more/clip.WEBM"]:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(made("vp8"))
    dataset = fb.video_folder(root)
    assert (list(dataset.fields), dataset.classes) == (["video", "label", "path"], ["class0", "class1"])
    assert dataset.column("label").tolist() == [0, 0, 1, 1, 1]
    assert dataset[4]["video"] == made("vp8")
    assert fb.video_folder(root, ["class1", "class0"]).column("label").tolist() == [0, 0, 0, 1, 1]
    with pytest.raises(fb.ArgumentError, match="videos belong in"):
        fb.video_folder(root / "class0")


def test_all_kinds_of_dataset_give_the_same_clips(tmp_path, device):
    files = [*map(made, KINDS), long_video()]
    root = folder_of(tmp_path, files)
    paths = sorted(root.rglob("*.mp4"))
    (tmp_path / "spaces.txt").write_text("".join(f"{path} 1\n" for path in paths))
    (tmp_path / "list.csv").write_text("Video;Label\n" + "".join(f"{path};1\n" for path in paths))
    (tmp_path / "shard.tar").write_bytes(tar((f"{at}.mp4", file) for at, file in enumerate(files)))
    pq.write_table(pa.table({"video": files}), tmp_path / "table.parquet")
    folder = fb.video_folder(root)
    expected = shown(loader_of(folder))
    assert len({clip[0] for clip in expected}) > 2
    for dataset in [
        fb.file_list(tmp_path / "spaces.txt"),
        fb.file_list(tmp_path / "list.csv"),
        fb.files(f"{root}/*/*.mp4"),
        fb.webdataset(tmp_path / "shard.tar", aliases={"video": "mp4"}),
        fb.parquet(tmp_path / "table.parquet"),
        fb.table({"name": list(map(str, paths))}).with_file("video", "{name}"),
        fb.concat([fb.parquet(tmp_path / "table.parquet").subset([0, 1]), folder.subset([2, 3, 4])]),
    ]:
        assert shown(loader_of(dataset, device=device)) == expected


@pytest.mark.parametrize("name", ["long.mp4", "long.mkv", "shard.tar"])
def test_a_clip_reads_only_its_own_packets(tmp_path, name):
    file = long_video("matroska" if name.endswith("mkv") else "mp4")
    (tmp_path / name).write_bytes(tar([("a.mp4", file)]) if name.endswith("tar") else file)
    with Files(tmp_path) as server:
        url = f"{server.url}/{name}"
        dataset = fb.webdataset(url, aliases={"video": "mp4"}) if name.endswith("tar") else fb.files([url])
        server.sent.clear()
        loader = loader_of(dataset, prefetch=1)
        clips = shown(loader)
        # Matroska has no table of its packets.
        assert server.bytes_sent() < len(file) * (1.2 if name.endswith("mkv") else 0.1)
        server.sent.clear()
        clips += [clip for _ in range(4) for clip in shown(loader)]
        assert server.bytes_sent() < len(file) / 10
    assert all(clip == [(clip[0] + step) % 40 for step in (0, 2, 4)] for clip in clips)


def test_the_size_limit_is_on_what_is_read(tmp_path):
    root = folder_of(tmp_path, [long_video()])
    assert len(shown(loader_of(fb.video_folder(root, max_file_size=len(long_video()) // 10)))) == 1
    with pytest.raises(fb.SampleError, match="raise max_file_size"):
        shown(loader_of(fb.video_folder(root, max_file_size=100)))


def test_a_file_that_is_replaced_is_indexed_again(tmp_path):
    root = folder_of(tmp_path, [made("*h264")])
    loader = fb.Loader(
        fb.video_folder(root),
        lambda s: fb.decode_video(s["video"], indices=0),
        batch_size=1,
        prefetch=1,
        device="cpu",
        framework="numpy",
        on_error="replace",
        max_error_rate=1,
    )
    assert numbers(next(iter(loader))[0]) == [0]
    (tmp_path / "new").write_bytes(made("*h264, edit list"))
    os.replace(tmp_path / "new", root / "class0/000.mp4")
    # The next epoch's batch may have been made already.
    assert [numbers(batch[0]) for _ in range(3) for batch in loader][-1] == [7]


def test_an_outage_is_no_bad_sample(tmp_path):
    (tmp_path / "a.mp4").write_bytes(long_video())
    with Files(tmp_path) as server:
        expected = shown(loader_of(fb.files([tmp_path / "a.mp4"])))
        server.fault = lambda request: request.headers["Range"] != "bytes=0-0" and (403, b"", {})
        loader = loader_of(fb.files([f"{server.url}/a.mp4"]), on_error="replace")
        batches = iter(loader)
        with pytest.raises(fb.StorageError, match="403"):
            next(batches)
        server.fault = lambda _: None
        assert shown(batches) == expected and not loader.errors


def test_ranks_stand_ins_and_resuming(tmp_path, device):
    files = [made(kind) for kind in KINDS] * 3
    files[5], files[6] = made("*h264")[:5000], made("*h264")[:300] + bytes(900) + made("*h264")[1200:]
    dataset = fb.video_folder(folder_of(tmp_path, files))

    def loader(**options):
        def transform(sample):
            return fb.decode_video(sample["video"], 3, stride=16), sample["index"], sample["valid"]

        options = {"batch_size": 4, "device": device, "on_error": "replace", "max_error_rate": 0.9} | options
        return fb.Loader(dataset, transform, shuffle=True, framework="numpy", **options)

    whole = loader()
    batches = list(whole)
    valid = {index for _, indices, valid in batches for index in indices[valid]}
    assert valid == set(range(12)) - {5, 6} and {error.index for error in whole.errors} == {5, 6}
    assert sum(whole.stats()["decoded"].values()) >= 12
    assert shown(batches) == shown(loader(device="cpu"))

    ranks = [shown(loader(batch_size=2, rank=rank, world_size=2)) for rank in range(2)]
    assert sorted(ranks[0] + ranks[1]) == sorted(shown(batches))
    stopped, resumed = loader(), loader()
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    assert shown(resumed) == shown(batches[1:])


def test_check_and_preview(tmp_path):
    long = long_video()
    late = len(long) * 3 // 4
    files = [
        made("*h264"),
        made("av1"),
        long,
        made("vp9")[:3000],
        long[:late] + bytes(3000) + long[late + 3000 :],
    ]
    root = folder_of(tmp_path, files)
    checked = command("check", root)
    assert checked.returncode == 1
    assert "003.mp4: the file is cut short" in checked.stdout and "004.mp4: " in checked.stdout
    assert "samples  5, of which 2 unusable" in checked.stdout and "frames   40 to 2400" in checked.stdout
    assert command("check", root / "class0/000.mp4").returncode == 0

    (tmp_path / "shard.tar").write_bytes(tar([("a.mp4", files[0]), ("b.mp4", files[1])]))
    previewed = command("preview", tmp_path / "shard.tar", "-o", tmp_path / "grid.png")
    assert "wrote 2 samples" in previewed.stdout, previewed.stderr
    assert np.asarray(Image.open(tmp_path / "grid.png")).shape == (2 * 228 - 4, 4 * 228 - 4, 3)
