//! Trains a linear classifier with candle: `cargo run --release -- FOLDER`.

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use candle_nn::{Module, Optimizer, SGD, VarBuilder, VarMap};
use forebay::ops::{DecodeImage, Normalize, RandomResizedCrop};
use forebay::{ImageFolder, Loader, TensorList};

const SIDE: i32 = 32;
const INPUTS: usize = (3 * SIDE * SIDE) as usize;

/// candle's tensors own their memory, so this copies.
fn to_candle(list: &TensorList, dtype: DType) -> Result<Tensor> {
    let tensor = list.to_host()?.stacked()?;
    Ok(Tensor::from_raw_buffer(tensor.bytes()?, dtype, tensor.shape(), &Device::Cpu)?)
}

fn main() -> Result<()> {
    let folder = ImageFolder::open(
        std::env::args_os().nth(1).context("give a folder with images in FOLDER/<class>/")?,
    )?;
    let variables = VarMap::new();
    let weights = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
    let model = candle_nn::linear(INPUTS, folder.classes().len(), weights)?;
    let mut optimizer = SGD::new(variables.all_vars(), 1.0 / INPUTS as f64)?;

    let loader = Loader::builder(folder, 16).shuffle(true).build(|sample| {
        let image = sample.field("image")?.apply(DecodeImage::default())?;
        let image =
            image.apply(RandomResizedCrop::new(SIDE).scale([0.8, 1.0]))?.apply(Normalize::new(0.5, 0.25))?;
        Ok([("image", image), ("label", sample.field("label")?)])
    })?;
    for epoch in 0..20 {
        let mut losses = Vec::new();
        for batch in loader.epoch() {
            let batch = batch?;
            let scores = model.forward(&to_candle(batch.get("image")?, DType::F32)?.flatten_from(1)?)?;
            let loss = candle_nn::loss::cross_entropy(&scores, &to_candle(batch.get("label")?, DType::I64)?)?;
            optimizer.backward_step(&loss)?;
            losses.push(loss.to_scalar::<f32>()?);
        }
        println!("epoch {epoch}: loss {:.4}", losses.iter().sum::<f32>() / losses.len() as f32);
    }
    Ok(())
}
