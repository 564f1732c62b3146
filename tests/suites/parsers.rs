//! Damaged images, manifests, shards and indexes give data or an error, and nothing else.

use std::io::{Cursor, Write};
use std::path::Path;

use forebay::ops::{CenterCrop, DecodeImage, Mode};
use forebay::{Coco, Dataset, Device, Error, FileList, Loader, Result, Value, WebDataset, WebDatasetOptions};
use forebay_tests::damage::{damaged, verdict};
use forebay_tests::fixtures::{Sample, contents, file_pipeline};
use forebay_tests::harness::{TestBackend, for_all};
use image::{ExtendedColorType, ImageEncoder};
use proptest::prelude::*;

forebay_tests::trials! {
    ALL: damaged_images_get_one_verdict;
    CPU: damaged_manifests, damaged_annotations, damaged_shards, a_damaged_index_is_rebuilt;
}

/// A small file of each format but JPEG, with and without a palette where it has both.
fn images() -> Vec<Vec<u8>> {
    let (width, height) = (13, 9);
    let rgb = Vec::from_iter((0..width * height * 3).map(|at| (at * 7 % 251) as u8));
    let grey = &rgb[..rgb.len() / 3];
    let mut files = vec![Vec::new(); 7];
    let [true_colour, indexed, webp, gif, bmp, grey_bmp, tiff] = &mut files[..] else { unreachable!() };
    for (file, colour, data) in
        [(true_colour, png::ColorType::Rgb, &rgb[..]), (indexed, png::ColorType::Indexed, grey)]
    {
        let mut encoder = png::Encoder::new(file, width, height);
        encoder.set_color(colour);
        encoder.set_palette(&rgb[..300]);
        encoder.write_header().unwrap().write_image_data(data).unwrap();
    }
    image_webp::WebPEncoder::new(webp).encode(&rgb, width, height, image_webp::ColorType::Rgb8).unwrap();
    let frame = gif::Frame::from_indexed_pixels(width as u16, height as u16, grey, Some(3));
    gif::Encoder::new(gif, width as u16, height as u16, &rgb.repeat(3)[..768])
        .unwrap()
        .write_frame(&frame)
        .unwrap();
    image::codecs::bmp::BmpEncoder::new(bmp)
        .write_image(&rgb, width, height, ExtendedColorType::Rgb8)
        .unwrap();
    image::codecs::bmp::BmpEncoder::new(grey_bmp)
        .write_image(grey, width, height, ExtendedColorType::L8)
        .unwrap();
    let mut encoder = tiff::encoder::TiffEncoder::new(Cursor::new(tiff)).unwrap();
    encoder.write_image::<tiff::encoder::colortype::RGB8>(width, height, &rgb).unwrap();
    files.push([b"P6 13 9 255\n", &rgb[..]].concat());
    files
}

fn damaged_images_get_one_verdict(on: &TestBackend) {
    let limited = |file: Value| file.apply(DecodeImage::default().mode(Mode::Rgba).max_pixels(1 << 16));
    let cropped = |file: Value| limited(file)?.apply(CenterCrop::new(5));
    let (whole, reference) =
        (file_pipeline(Device::Cpu, false, limited), file_pipeline(Device::Cpu, false, cropped));
    let tested = file_pipeline(on.device(), true, cropped);
    for file in images() {
        assert_eq!(verdict(&whole, &file).unwrap().shape, [9, 13, 4]);
    }
    for_all(
        800,
        damaged(prop::sample::select(images()), b"\0\x01\x03\x08\x10\x7F\xFF", b"").no_shrink(),
        |file| {
            assert_eq!(verdict(&tested, &file), verdict(&reference, &file));
        },
    );
}

/// Every field but `image` of every sample that can be read.
fn read_all(dataset: impl Dataset) -> Vec<Vec<Vec<Sample>>> {
    let names =
        Vec::from_iter(dataset.fields().into_iter().map(|field| field.name).filter(|name| name != "image"));
    let builder = Loader::builder(dataset, 1).device(Device::Cpu).threads(1);
    let loader = builder.build(|sample| {
        names.iter().map(|name| Ok((name.clone(), sample.field(name)?))).collect::<Result<Vec<_>>>()
    });
    let loader = loader.unwrap();
    let readable = loader.epoch().filter(|batch| !matches!(batch, Err(Error::Sample(_))));
    readable.map(|batch| contents(&batch.unwrap())).collect()
}

fn damaged_manifests(_: &TestBackend) {
    let manifests = [
        "a/1.jpg 0\n\"b c/2.jpg\" 1\nb/3.png 1\n",
        "Title\n\npath,label,caption,score\na/1.jpg,cat,\"one, \"\"two\"\"\nthree\",0.5\nb/2.jpg,dog,,2\n",
        "file;class;weight\r\na\\1.jpg;3,0;0,25\r\nb\\2.jpg;4;1\r\n",
        "{\"path\": \"a/1.jpg\", \"label\": 1, \"box\": [1, 2.5]}\n{\"path\": \"b.jpg\", \"label\": 0, \"more\": {}}\n",
    ];
    let utf16 = [0xFEFF].into_iter().chain(manifests[1].encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let files = Vec::from_iter(manifests.map(Vec::from).into_iter().chain([utf16]));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("manifest");
    for_all(
        1500,
        damaged(prop::sample::select(files), b"\0\"',;\t\n\r #{[.\xFF", b"\n").no_shrink(),
        |file| {
            std::fs::write(&path, file).unwrap();
            match FileList::open(&path) {
                Ok(list) => assert_eq!(list.len(), read_all(list).len() as u64),
                Err(error) => assert!(matches!(error, Error::Listing { .. }), "{error}"),
            }
        },
    );
}

fn damaged_annotations(_: &TestBackend) {
    let shapes =
        ["[[1,1,8.5,2,5,9]]", r#"{"size":[9,8],"counts":[3,4,65]}"#, r#"{"size":[9,8],"counts":"34Q2"}"#];
    let files = shapes.map(|shape| {
        let image = r#"{"id":1,"file_name":"a.jpg","height":9,"width":8}"#;
        let fields = r#""image_id":1,"category_id":2,"bbox":[1,2,3,4],"keypoints":[1,2,2]"#;
        format!(r#"{{"images":[{image}],"annotations":[{{{fields},"segmentation":{shape}}}]}}"#).into_bytes()
    });
    let folder = tempfile::tempdir().unwrap();
    let (path, open) =
        (folder.path().join("all.json"), || Coco::open(folder.path(), folder.path().join("all.json")));
    for file in &files {
        std::fs::write(&path, file).unwrap();
        assert_eq!(read_all(open().unwrap()).len(), 1);
    }
    for_all(1500, damaged(prop::sample::select(files.to_vec()), b"0199-e.,o", b"").no_shrink(), |file| {
        std::fs::write(&path, file).unwrap();
        match open() {
            Ok(coco) => assert!(read_all(coco).len() <= 1),
            Err(error) => assert!(matches!(error, Error::Listing { .. }), "{error}"),
        }
    });
}

fn shard() -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    let long = "d".repeat(120);
    for (name, data) in
        [("a.txt", "one"), ("a.cls", "1"), (&format!("{long}/b.txt"), "two"), (&format!("{long}/b.cls"), "2")]
    {
        let mut header = tar::Header::new_gnu();
        header.set_size(data.len() as u64);
        builder.append_data(&mut header, name, data.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzipped(file: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(file).unwrap();
    encoder.finish().unwrap()
}

fn open_shard(folder: &Path) -> Result<WebDataset> {
    WebDataset::open_with(
        &[folder.join("shard.tar")],
        &WebDatasetOptions::default().cache_dir(folder.join("cache")),
    )
}

fn damaged_shards(_: &TestBackend) {
    let files = prop::sample::select(vec![shard(), shard(), gzipped(&shard())]);
    for_all(
        300,
        (damaged(files, b"\x00017LKxS/.\xFF", &[0; 1024]).no_shrink(), any::<bool>()),
        |(mut file, with_sums)| {
            // Mended checksums let damage get past the first check.
            for block in file
                .as_chunks_mut::<512>()
                .0
                .iter_mut()
                .filter(|block| with_sums && block[257..262] == *b"ustar")
            {
                let mut header = tar::Header::from_byte_slice(block).clone();
                header.set_cksum();
                *block = *header.as_bytes();
            }
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join("shard.tar"), file).unwrap();
            match open_shard(folder.path()) {
                Ok(shards) => assert!(shards.len() <= 4 && read_all(shards).len() <= 4),
                Err(error) => assert!(matches!(error, Error::Listing { .. } | Error::Argument(_)), "{error}"),
            }
        },
    );
}

fn a_damaged_index_is_rebuilt(_: &TestBackend) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("shard.tar"), shard()).unwrap();
    let expected = read_all(open_shard(folder.path()).unwrap());
    assert_eq!(expected.len(), 2);
    let mut cached = folder.path().join("cache").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let index = cached.find(|path| path.extension().is_some_and(|extension| extension == "index")).unwrap();
    for_all(200, damaged(Just(std::fs::read(&index).unwrap()), b"\0\x01\n9\xFF", b"").no_shrink(), |file| {
        std::fs::write(&index, file).unwrap();
        assert_eq!(read_all(open_shard(folder.path()).unwrap()), expected);
    });
}
