//! The scheduler's own cost for each operator and batch: `cargo run --release -p forebay-tests`.
//!
//! It is the whole time of a batch of 256, made with nothing prefetched, over the number of operators,
//! which do nothing. The last row has real ones, on one element for each sample, for comparison.

use std::time::Instant;

use forebay::ops::{Binary, BinaryOp};
use forebay::{Array, Arrays, Device, Loader, Result, Value};
use forebay_tests::operators::Trivial;

const BATCH: usize = 256;
const BATCHES: usize = 200;

/// The median of five epochs, in microseconds for each batch.
fn measure(device: &Device, operators: usize, operator: fn(Value) -> Result<Value>) -> Result<f64> {
    let dataset = Arrays::new([("x", Array::new(&[BATCH * BATCHES], vec![0i64; BATCH * BATCHES])?)])?;
    let builder = Loader::builder(dataset, BATCH).device(device.clone()).prefetch(1);
    let loader = builder.build(|sample| {
        Ok([("x", (0..operators).try_fold(sample.field("index")?.gpu()?, |x, _| operator(x))?)])
    })?;
    let epoch = |_| {
        let start = Instant::now();
        loader.epoch().try_for_each(|batch| batch.map(drop))?;
        Ok(start.elapsed().as_secs_f64() * 1e6 / BATCHES as f64)
    };
    let mut times = (0..5).map(epoch).collect::<Result<Vec<f64>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}

fn main() -> Result<()> {
    let trivial: fn(Value) -> Result<Value> = |x| x.apply(Trivial);
    let add: fn(Value) -> Result<Value> = |x| x.apply(Binary::with_right(BinaryOp::Add, 1));
    println!("{:8} {:14} {:>10} {:>14}", "device", "operators", "us/batch", "us/operator");
    for info in forebay::devices().usable {
        for (count, name, operator) in [(10, "trivial", trivial), (100, "trivial", trivial), (10, "add", add)]
        {
            let time = measure(&info.id.parse()?, count, operator)?;
            println!(
                "{:8} {:14} {time:>10.1} {:>14.2}",
                info.id,
                format!("{count} {name}"),
                time / count as f64
            );
        }
    }
    Ok(())
}
