"""Real libraries give the same batches with recording, and all their samples are recorded."""

import argparse
import copy
import functools
import io

import pytest
import torch
from loader_support import (
    Photos,
    Stream,
    assert_same,
    compare,
    only_recorded,
    png_that_fails_late,
    recipe,
    run,
    seed_all,
)
from support import jpeg, needs_unix, tar
from torch.utils import data
from torchvision.datasets import ImageFolder

from forebay.torch import DataLoader, SlowPathWarning, install

pytestmark = [
    needs_unix,
    pytest.mark.filterwarnings(
        "error::forebay.torch.SlowPathWarning", "ignore:.*fork", "ignore:.*processes in total"
    ),
]


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))


def compare_installed(job, device="cpu"):
    """Runs a job with `install` and without, and gives how its samples were made."""
    seed_all()
    with install(device) as installation:
        ours = job()
    seed_all()
    assert_same(ours, job())
    return installation.stats()["samples"]


@pytest.mark.parametrize("style", ["prefetcher", "plain", "mixup", "validation"])
def test_timm(folder, device, place, style):
    from timm.data import FastCollateMixup, create_dataset, create_loader

    def job():
        loader = create_loader(
            create_dataset("", str(folder)),
            (3, 32, 32),
            6,
            is_training=style != "validation",
            auto_augment="rand-m9-mstd0.5-inc1",
            interpolation="random" if style == "plain" else "bicubic",
            re_prob=0.25,
            re_mode="pixel",
            use_prefetcher=style != "plain",
            collate_fn=FastCollateMixup(0.8, 1.0, num_classes=3) if style == "mixup" else None,
            num_workers=2,
            device=torch.device(place),
        )
        return run(loader)

    assert compare_installed(job, device) == only_recorded(84)


def hugging_face_dataset(folder):
    import datasets

    files = [{"bytes": path.read_bytes(), "path": None} for path in Photos(folder).paths]
    columns = {"image": files, "label": [index % 3 for index in range(len(files))]}
    return datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())


def test_datasets_with_a_transform(folder):
    def transform(rows):
        return {"pixels": [recipe()(image.convert("RGB")) for image in rows["image"]], "label": rows["label"]}

    dataset = hugging_face_dataset(folder).with_transform(transform)
    assert compare(lambda: dataset, 8, True, num_workers=2)["samples"] == only_recorded(84)


def test_a_trainer_with_an_image_processor_has_the_same_losses(folder, tmp_path):
    import transformers

    processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
    dataset = hugging_face_dataset(folder).with_transform(
        lambda rows: {**processor(rows["image"], return_tensors="pt"), "labels": rows["label"]}
    )
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.ViTConfig(image_size=16, patch_size=8, num_labels=3, **sizes)

    def job():
        arguments = transformers.TrainingArguments(
            tmp_path / "output",
            num_train_epochs=1,
            logging_steps=1,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            use_cpu=True,
            remove_unused_columns=False,
        )
        model = transformers.ViTForImageClassification(config)
        trainer = transformers.Trainer(model, arguments, train_dataset=dataset)
        trainer.train()
        return [entry["loss"] for entry in trainer.state.log_history[:6]], model.state_dict()

    assert compare_installed(job) == only_recorded(42)


@pytest.mark.parametrize("kind", ["own", "folder", "iterable", "stateful"])
def test_accelerate_keeps_the_drop_in(folder, kind):
    import accelerate

    dataset = {"folder": ImageFolder(folder, recipe()), "iterable": Stream(Photos(folder))}.get(kind)
    dataset = dataset or Photos(folder)
    options = {"batch_size": 7, "num_workers": 1, "collate_fn": tensors_only if kind == "iterable" else None}
    configuration = accelerate.DataLoaderConfiguration(use_stateful_dataloader=kind == "stateful")

    def job(loader):
        seed_all()
        accelerator = accelerate.Accelerator(cpu=True, dataloader_config=configuration)
        prepared = accelerator.prepare(loader)
        return run(prepared, 1), run(accelerator.skip_first_batches(prepared, 2), 1)

    ours = DataLoader(dataset, device="cpu", **options)
    assert_same(job(ours), job(data.DataLoader(dataset, **options)))
    assert ours.stats()["samples"] == only_recorded(84 if kind == "iterable" else 70)


def tensors_only(samples):
    """Accelerate shares an iterable dataset's batches among the ranks, and takes no text."""
    return torch.stack([sample["image"] for sample in samples])


def test_open_clip_with_captions_and_bad_files(folder, tmp_path, monkeypatch):
    import open_clip
    from open_clip.model_traits import CLIP_TRAITS
    from open_clip_train.data import get_wds_dataset, tar_file_expander

    # open_clip was written for an older webdataset, which put no marker at the end of a shard.
    without_marker = functools.partial(tar_file_expander, eof_value=None)
    monkeypatch.setattr("open_clip_train.data.tar_file_expander", without_marker)
    # Its shuffling of samples is seeded by the clock.
    monkeypatch.setenv("OPENCLIP_WDS_SAMPLE_SHUFFLE_SIZE", "1")
    files = [path.read_bytes() for path in Photos(folder).paths] + [b"<html>", jpeg(40, 40)[:-200]]
    for shard in range(2):
        members = [
            (f"{key}.{suffix}", content)
            for key in range(shard, len(files), 2)
            for suffix, content in [("jpg", files[key]), ("txt", f"photo number {key}".encode())]
        ]
        (tmp_path / f"{shard}.tar").write_bytes(tar(members))
    options = argparse.Namespace(
        train_data=str(tmp_path / "{0..1}.tar"),
        train_data_upsampling_factors=None,
        train_num_samples=42,
        batch_size=7,
        workers=2,
        world_size=1,
        seed=0,
    )
    transform, tokenizer = open_clip.image_transform(16, is_train=True), open_clip.SimpleTokenizer()

    def job():
        shards = get_wds_dataset(options, transform, True, tokenizer=tokenizer, model_traits=CLIP_TRAITS)
        return [batch for _ in range(2) for batch in shards.dataloader]

    assert compare_installed(job)["recorded"] == 84


def test_webdataset_with_its_own_decoding_shuffling_and_batching(folder, tmp_path):
    import webdataset

    members = [(f"{key}.jpg", path.read_bytes()) for key, path in enumerate(Photos(folder).paths)]
    (tmp_path / "0.tar").write_bytes(tar([("bad.jpg", b"<html>"), *members]))
    skip = webdataset.ignore_and_continue

    def job():
        dataset = webdataset.WebDataset(str(tmp_path / "0.tar"), shardshuffle=False).shuffle(10, seed=1)
        dataset = dataset.decode("pilrgb", handler=skip).to_tuple("jpg", "__key__").map_tuple(recipe(), str)
        return run(webdataset.WebLoader(dataset.batched(7), batch_size=None, num_workers=1), 1)

    assert compare_installed(job)["recorded"] == 42


def test_lightning_trains_alike_and_rebuilds_the_drop_in(folder, tmp_path):
    import lightning
    from lightning.pytorch.utilities.data import _update_dataloader

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Conv2d(3, 1, 3))

        def training_step(self, batch):
            return self.layers(batch["image"]).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    def job(loader=data.DataLoader, **options):
        seed_all()
        model = Model()
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=2, barebones=True, default_root_dir=tmp_path
        )
        trainer.fit(model, loader(Photos(folder), 8, True, num_workers=1, persistent_workers=True, **options))
        return model.state_dict()

    assert compare_installed(job) == only_recorded(84)
    assert_same(job(DataLoader, device="cpu"), job())

    # As it does to give each rank a sampler.
    loader = DataLoader(ImageFolder(folder, recipe()), 8, device="cpu", exact=True)
    rebuilt = _update_dataloader(loader, data.DistributedSampler(loader.dataset, 2, 0))
    assert len(list(rebuilt)) == 3 and (rebuilt.device, rebuilt.stats()["samples"]) == (
        "cpu",
        only_recorded(21),
    )


class Resumable(Stream):
    position = 0

    def __iter__(self):
        while self.position < len(self.photos):
            self.position += 1
            yield self.photos[self.position - 1]
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("is_iterable", [False, True])
def test_a_stateful_loader_saves_the_same_states_and_resumes(folder, workers, is_iterable):
    from torchdata.stateful_dataloader import StatefulDataLoader

    has_gpu = torch.cuda.is_available()

    def loader():
        dataset = Resumable(Photos(folder)) if is_iterable else Photos(folder)
        return StatefulDataLoader(dataset, 7, not is_iterable, num_workers=workers, pin_memory=has_gpu)

    def job():
        first, second = loader(), loader()
        steps = [(batch, copy.deepcopy(first.state_dict())) for batch in first]
        saved = io.BytesIO()
        torch.save(steps[1][1], saved)
        second.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
        return steps, list(second)

    count = 42 * (workers if is_iterable and workers else 1)
    assert compare_installed(job) == only_recorded(2 * count - 14)


def test_a_stateful_loader_asks_timms_dataset_again_for_a_file_that_fails_late(folder):
    from timm.data import create_dataset
    from torchdata.stateful_dataloader import StatefulDataLoader

    Photos(folder).paths[3].write_bytes(png_that_fails_late())

    def job():
        loader = StatefulDataLoader(create_dataset("", str(folder), transform=recipe()), 3, num_workers=2)
        return [(batch, copy.deepcopy(loader.state_dict())) for batch in loader]

    # The batch with that file, and the two that its worker had been asked for by then.
    with pytest.warns(SlowPathWarning, match="fetched again"):
        assert compare_installed(job) == {"translated": 0, "recorded": 33, "eager": 9}
