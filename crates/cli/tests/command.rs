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
