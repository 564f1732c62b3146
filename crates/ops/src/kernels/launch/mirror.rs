//! Checks that a descriptor is declared alike in Rust and in CUDA.

use bytemuck::Pod;

/// Panics unless `source` declares a struct with the name, the field order and the size of `T`.
pub(crate) fn assert_mirrored<T: Pod + std::fmt::Debug>(source: &str) {
    let rust = format!("{:#?}", T::zeroed());
    let name = rust.split(' ').next().unwrap();
    let top_level = rust.lines().filter_map(|line| line.strip_prefix("    ")?.split_once(':'));
    let rust_fields: Vec<&str> =
        top_level.map(|(field, _)| field).filter(|field| !field.starts_with(' ')).collect();

    let (_, body) = source.split_once(&format!("struct {name} {{")).expect("CUDA lacks the struct");
    let (body, _) = body.split_once("};").unwrap();
    let declarators =
        body.split([';', ',']).filter_map(|part| part.split('[').next()?.split_whitespace().last());
    assert_eq!(declarators.collect::<Vec<_>>(), rust_fields);
    assert!(
        source.contains(&format!("sizeof({name}) == {},", size_of::<T>())),
        "{name} has {} bytes",
        size_of::<T>()
    );
}
