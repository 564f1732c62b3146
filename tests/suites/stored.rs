//! Serialized pipelines.

use std::collections::BTreeSet;

use forebay::ops::{
    Binary, BinaryOp, Constant, DecodeImage, Normalize, PeekImageShape, Random, RandomHorizontalFlip,
    RandomResizedCrop,
};
use forebay::{Device, Error, Pipeline, Spec, TensorList};
use forebay_tests::fixtures::{Photo, contents};
use forebay_tests::harness::{TestBackend, for_all};
use proptest::prelude::*;
use serde_json::{Value as Json, json};

forebay_tests::trials! {
    ALL: a_stored_pipeline_gives_the_same_batches;
    CPU: every_operator_is_in_a_stored_pipeline, bad_text_is_explained, no_edit_causes_a_panic;
}

fn original() -> Pipeline {
    let pipeline =
        Pipeline::builder().device(Device::Cpu).seed(u64::MAX).input("file", Spec::bytes()).build(|sample| {
            let _unused = sample.apply(Random::coin_flip(0.5), &[])?;
            let (file, heads) = (sample.field("file")?, sample.apply(Random::coin_flip(0.5), &[])?);
            let image = file.apply(DecodeImage::default())?.apply(RandomResizedCrop::new(9))?;
            let flipped = || {
                Ok([sample.call(RandomHorizontalFlip::default(), &[&image], Some("a \"key\""))?.remove(0)])
            };
            let [image] = sample.cond(&heads, flipped, || Ok([image.cpu()?]))?;
            let scale = sample.apply(Constant::new([3, 1, 1], &[1f32, 2.0, 0.1]), &[])?;
            let image =
                image.apply(Normalize::new(0.1, 0.3))?.apply_with(Binary::new(BinaryOp::Mul), &[&scale])?;
            let image = image.apply(Binary::with_right(BinaryOp::Maximum, f64::NEG_INFINITY))?;
            Ok([("image", image), ("size", file.apply(PeekImageShape::default())?.ragged())])
        });
    pipeline.unwrap()
}

fn files() -> [(&'static str, TensorList); 1] {
    [(
        "file",
        TensorList::from_files(&Vec::from_iter((0..8).map(|seed| Photo::new(20, 30, seed).encode())))
            .unwrap(),
    )]
}

fn a_stored_pipeline_gives_the_same_batches(on: &TestBackend) {
    let original = original();
    let text = original.serialize().unwrap();
    let opened = Pipeline::builder().device(on.device()).deserialize(&text).unwrap();
    assert_eq!(opened.serialize().unwrap(), text);
    for _ in 0..2 {
        assert_eq!(contents(&opened.run(files()).unwrap()), contents(&original.run(files()).unwrap()));
    }
}

/// tests/python/test_stored.py runs those pipelines.
fn every_operator_is_in_a_stored_pipeline(_: &TestBackend) {
    let mut missing = BTreeSet::from_iter(forebay::ops::operator_names());
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/python/stored")).unwrap() {
        let path = file.unwrap().path();
        if path.to_string_lossy().ends_with(".pipeline.json") {
            let document: Json = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
            let nodes = document["nodes"].as_array().unwrap();
            missing.retain(|&name| nodes.iter().all(|node| node["op"] != name));
        }
    }
    assert!(missing.is_empty(), "store a pipeline with {missing:?}; see tests/python/stored/write.py");
}

fn open(text: &str) -> Result<Pipeline, String> {
    Pipeline::builder().device(Device::Cpu).threads(1).deserialize(text).map_err(|error| match error {
        Error::Graph(text) => text,
        error => panic!("not a graph error: {error}"),
    })
}

fn bad_text_is_explained(_: &TestBackend) {
    let text = original().serialize().unwrap();
    let edited = |pointer: &str, value: Json| {
        let mut document: Json = serde_json::from_str(&text).unwrap();
        *document.pointer_mut(pointer).unwrap() = value;
        document.to_string()
    };
    let many = Vec::from_iter(std::iter::repeat_n(
        json!({"op": "constant", "attributes": {"dtype": "bool", "shape": [], "data": "00"}}),
        10_001,
    ));
    let cases = [
        (String::new(), "not a JSON object"),
        (text[..text.len() / 2].to_owned(), "not a JSON object"),
        ("[".repeat(100_000), "not a JSON object"),
        ("{}".into(), "is not from serialize()"),
        (edited("/version", json!(2)), "it has version 2, and this Forebay reads version 1"),
        (edited("/nodes/3/op", json!("decode_imag")), "node 3: there is no operator \"decode_imag\""),
        (edited("/nodes/3/inputs", json!([[4, 0]])), "so there are no cycles"),
        (edited("/nodes/3/inputs", json!([[3, 0]])), "so there are no cycles"),
        (edited("/nodes/3/inputs", json!([])), "it takes 1 inputs, but got 0"),
        (edited("/nodes/4/attributes/size", json!([-1])), "size must be a whole number"),
        (edited("/nodes/6/arm", json!([2, true])), "node 2 is not an earlier conditional"),
        (edited("/outputs/0/value", json!([6, 0])), "made inside a branch"),
        (edited("/outputs", json!([])), "returns nothing"),
        (edited("/nodes", many.into()), "10000 nodes at most"),
        (" ".repeat(65 << 20), "the limit is 67108864"),
    ];
    for (text, cause) in cases {
        let error = open(&text).err().expect(cause);
        assert!(error.contains(cause), "{error:?} does not say {cause:?}");
    }
}

fn pointers(value: &Json, at: String, found: &mut Vec<String>) {
    match value {
        Json::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| pointers(item, format!("{at}/{index}"), found))
        }
        Json::Object(items) => {
            items.iter().for_each(|(key, item)| pointers(item, format!("{at}/{key}"), found))
        }
        _ => {}
    }
    found.push(at);
}

fn no_edit_causes_a_panic(_: &TestBackend) {
    let document: Json = serde_json::from_str(&original().serialize().unwrap()).unwrap();
    let mut places = Vec::new();
    pointers(&document, String::new(), &mut places);
    let mut values: Vec<Json> = places.iter().map(|place| document.pointer(place).unwrap().clone()).collect();
    values.extend([json!(null), json!(-1), json!(1e300), json!({"input": 200}), json!([])]);
    for_all(3000, (prop::sample::select(places), prop::sample::select(values)), |(place, value)| {
        let mut edited = document.clone();
        *edited.pointer_mut(&place).unwrap() = value;
        if let Ok(Err(error)) = open(&edited.to_string()).map(|pipeline| pipeline.run(files())) {
            assert!(!matches!(error, Error::Internal(_)), "{error}");
        }
    });
}
