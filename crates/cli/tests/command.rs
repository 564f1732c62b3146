//! The `forebay` command, as a user runs it.

use std::process::Command;

fn forebay(arguments: &[&str]) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_forebay")).args(arguments).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn devices_lists_the_cpu_and_speaks_of_each_backend() {
    let (succeeded, text) = forebay(&["devices"]);
    assert!(
        succeeded
            && ["cpu ", "cuda", "wgpu"].iter().all(|name| text.lines().any(|line| line.starts_with(name))),
        "{text}"
    );
}

#[test]
fn bench_runs_on_generated_samples() {
    let (succeeded, text) = forebay(&["bench", "--seconds", "0.1", "--batch-size", "8"]);
    assert!(
        succeeded && text.contains("1024 generated") && text.contains("images/s in batches of 8"),
        "{text}"
    );
}

#[test]
fn bench_gives_json_and_a_timeline() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("timeline.json");
    let options = ["--device", "cpu", "--seconds", "0.2", "--batch-size", "8", "--json", "--timeline"];
    let (succeeded, text) = forebay(&[&["bench"], &options[..], &[path.to_str().unwrap()]].concat());
    assert!(succeeded, "{text}");
    let report: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert!(report["images_per_second"].as_f64().unwrap() > 0.0);
    assert_eq!(report["stats"]["operators"][0]["name"], "read");
    let timeline: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(timeline["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == "read"));
}

#[test]
fn bench_explains_what_is_wrong() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let fails_with = |arguments: &[&str], cause: &str| {
        let (succeeded, text) = forebay(arguments);
        assert!(!succeeded && text.contains(cause), "{text}");
    };
    fails_with(&["bench", path], "found no images");
    fails_with(&["bench", &format!("{path}/absent")], "cannot list");
    fails_with(&["bench", "--device", "cuda:99"], "cannot use cuda:99");
    std::fs::write(folder.path().join("page.jpg"), "<html>").unwrap();
    fails_with(&["bench", path], "page.jpg (sample 0): the file is HTML");
}

/// Five usable files in two classes, one of them a PNG, and two that are not usable.
fn dataset() -> tempfile::TempDir {
    let (folder, mut jpeg, mut png) = (tempfile::tempdir().unwrap(), Vec::new(), Vec::new());
    jpeg_encoder::Encoder::new(&mut jpeg, 90)
        .encode(&[200; 1800], 30, 20, jpeg_encoder::ColorType::Rgb)
        .unwrap();
    png::Encoder::new(&mut png, 7, 5).write_header().unwrap().write_image_data(&[200; 35]).unwrap();
    let files = [
        ("cat/0", &jpeg[..]),
        ("cat/1", &jpeg),
        ("cat/2", &jpeg[..jpeg.len() - 9]),
        ("cat/3", &png),
        ("cat/4", &jpeg),
        ("dog/0", &jpeg),
        ("dog/1", b"<html>"),
    ];
    for (name, content) in files {
        std::fs::create_dir_all(folder.path().join(&name[..3])).unwrap();
        std::fs::write(folder.path().join(format!("{name}.jpg")), content).unwrap();
    }
    folder
}

#[test]
fn check_lists_unusable_files_and_sums_up() {
    let folder = dataset();
    let (succeeded, text) = forebay(&["check", folder.path().to_str().unwrap()]);
    let expected = [
        "2.jpg: the JPEG is truncated",
        "1.jpg: the file is HTML",
        "samples  7, of which 2 unusable",
        "classes  2, with 1 (dog) to 4 (cat) usable samples each",
        "formats  4 JPEG, 1 PNG",
        "width    7 to 30, median 30",
    ];
    assert!(!succeeded && expected.iter().all(|line| text.contains(line)), "{text}");

    let manifest = folder.path().join("list.csv");
    std::fs::write(&manifest, "path,label\ncat/0.jpg,4\ndog/0.jpg,9\n").unwrap();
    let (succeeded, text) = forebay(&["check", manifest.to_str().unwrap()]);
    assert!(succeeded && text.contains("samples  2, of which 0 unusable"), "{text}");

    std::fs::write(&manifest, "path,label\n\x1b[2Jgone.jpg,4\n").unwrap();
    let (succeeded, text) = forebay(&["check", manifest.to_str().unwrap()]);
    assert!(!succeeded && text.contains("\\u{1b}[2Jgone.jpg: the file does not exist"), "{text}");
}

#[test]
fn preview_draws_a_grid() {
    let folder = dataset();
    let grid = folder.path().join("grid.png");
    let (succeeded, text) =
        forebay(&["preview", folder.path().to_str().unwrap(), "-o", grid.to_str().unwrap()]);
    assert!(succeeded && text.contains("wrote 5 samples") && text.contains("left out"), "{text}");
    let mut reader =
        png::Decoder::new(std::io::Cursor::new(std::fs::read(grid).unwrap())).read_info().unwrap();
    assert_eq!(reader.info().size(), (4 * 224 + 12, 2 * 224 + 4));
    let row = reader.next_row().unwrap().unwrap().data();
    assert_eq!([row[0], row[224 * 3], row[228 * 3]], [200, 255, 200]);
}

#[test]
fn soak_finds_every_epoch_alike() {
    let folder = dataset();
    let arguments = ["soak", folder.path().to_str().unwrap(), "--batch-size", "2", "--images"];
    let (succeeded, text) = forebay(&[&arguments[..], &["20"]].concat());
    assert!(!succeeded && text.contains(".jpg (sample"), "{text}");

    ["cat/2.jpg", "dog/1.jpg"].iter().for_each(|bad| std::fs::remove_file(folder.path().join(bad)).unwrap());
    let has_wgpu = forebay(&["devices"])
        .1
        .lines()
        .any(|line| line.starts_with("wgpu:0") && !line.contains("unavailable"));
    let runs = [(&["5000"][..], 2997), (&["300", "--device", "wgpu", "--prefetch", "4"], 177)];
    for (options, batches) in runs.into_iter().take(1 + usize::from(has_wgpu)) {
        let (succeeded, text) = forebay(&[&arguments[..], options].concat());
        assert!(succeeded && text.contains(&format!("\n{batches} batches on ")), "{text}");
    }
}
