//! An operator from outside Forebay, with a GPU kernel.
//!
//! ```
//! use forebay::{DType, Pipeline, Spec, TensorList};
//! use forebay_custom_operator::Threshold;
//!
//! # fn main() -> forebay::Result<()> {
//! let builder = Pipeline::builder().input("x", Spec::new(DType::U8, 1));
//! let pipeline = builder.build(|sample| Ok([("mask", sample.field("x")?.apply(Threshold(100))?)]))?;
//! let batch = pipeline.run([("x", TensorList::from_arrays(&[(&[3], &[7u8, 100, 200])])?)])?;
//! assert_eq!(batch.get("mask")?.to_host()?.stacked()?.as_slice::<u8>()?, [0, 255, 255]);
//! # Ok(())
//! # }
//! ```

use bytemuck::{Pod, Zeroable};
use forebay::extend::{
    Access, Binding, Context, Input, Kernel, Operator, Placement, Role, Schema, Stream, Twin,
};
use forebay::{DType, Result, Spec, TensorList};

/// Makes each `uint8` element 255 if it reaches the level, and 0 otherwise.
pub struct Threshold(pub u8);

/// The kernel's parameters: whole words, and no pointers.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    len: u32,
    level: u32,
}

const THREADS: u32 = 256;

#[allow(unsafe_code)]
// SAFETY: the PTX touches the first `len` bytes of each binding, and `run_gpu` binds that many.
static KERNEL: Kernel = unsafe {
    Kernel::new("threshold", THREADS, &[Access::Read, Access::Write], twin)
        .with_ptx(include_str!("threshold.ptx"))
}
.with_wgsl(&[include_str!("threshold.wgsl")]);

fn threshold(level: u8, from: &[u8], to: &mut [u8]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = if from >= level { 255 } else { 0 });
}

/// The kernel in Rust, which lets tests run the GPU path without a GPU.
fn twin(mut launch: Twin<'_>) {
    threshold(launch.params::<Params>().level as u8, launch.read(), launch.write());
}

impl Operator for Threshold {
    fn name(&self) -> &str {
        "threshold"
    }

    /// With `Placement::Host`, `run_host` alone would do, and the planner would add the transfers.
    fn schema(&self) -> Schema {
        Schema::new(Placement::PreferGpu, [Role::Data])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Vec<Spec>, String> {
        match inputs[0] {
            spec if spec.is_numeric() && spec.dtype == DType::U8 => Ok(vec![spec.clone()]),
            spec => Err(format!("it takes uint8, not {spec}")),
        }
    }

    fn run_host(&self, context: &Context<'_>, inputs: &[Input]) -> Result<Vec<TensorList>> {
        let mut output = context.host_output(0, inputs[0].shapes().clone())?;
        for (to, from) in output.samples_mut()?.into_iter().zip(inputs[0].samples()?.host()?.iter()) {
            threshold(self.0, from, to);
        }
        Ok(vec![output.finish()])
    }

    /// It only queues work. The stream orders that after whatever wrote the input.
    fn run_gpu(
        &self,
        context: &Context<'_>,
        inputs: &[Input],
        stream: &mut Stream,
    ) -> Result<Vec<TensorList>> {
        let input = inputs[0].samples()?.packed_on(stream)?;
        let mut output = context.gpu_output(0, input.shapes().clone(), stream)?;
        let (len, most) = (output.buffer_mut().len(), stream.memory().backend().max_binding());
        for part in (0..len).step_by(most).map(|start| start..len.min(start + most)) {
            let params = Params { len: part.len() as u32, level: self.0.into() };
            let bindings = [
                Binding::read(&input.buffers()[0]).within(part.clone()),
                Binding::write(output.buffer_mut()).within(part),
            ];
            stream.launch(&KERNEL, params.len.div_ceil(THREADS), &params, &bindings)?;
        }
        Ok(vec![output.finish()])
    }
}
