//! Operators that let tests look inside a running batch.

use forebay::extend::{Context, Input, Operator, Placement, Role, Schema, Stream};
use forebay::{Result, Spec, TensorList};

type Inspect = Box<dyn Fn(&Context<'_>, &TensorList) -> Result<()> + Send + Sync>;

/// Shows its input to a function, and passes the input on.
pub struct Probe {
    schema: Schema,
    inspect: Inspect,
}

impl Probe {
    /// A host operator, so the function may read the samples.
    pub fn new(inspect: impl Fn(&TensorList) + Send + Sync + 'static) -> Self {
        Self::checking(move |_, list| {
            inspect(list);
            Ok(())
        })
    }

    /// A view operator, which does not affect placement. The function may look at everything but the bytes.
    pub fn view(inspect: impl Fn(&TensorList) + Send + Sync + 'static) -> Self {
        Self { schema: Schema::view([Role::Data]), ..Self::new(inspect) }
    }

    /// A host operator whose function may fail.
    pub fn checking(
        inspect: impl Fn(&Context<'_>, &TensorList) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { schema: Schema::new(Placement::Host, [Role::Data]), inspect: Box::new(inspect) }
    }
}

impl Operator for Probe {
    fn name(&self) -> &str {
        "probe"
    }

    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Vec<Spec>, String> {
        Ok(vec![inputs[0].clone()])
    }

    fn run_host(&self, context: &Context<'_>, inputs: &[Input]) -> Result<Vec<TensorList>> {
        let list = inputs[0].samples()?;
        (self.inspect)(context, list)?;
        Ok(vec![if self.schema.passes_through {
            list.clone()
        } else {
            list.copy_on_host(context.memory(), context.output_kind(0))?
        }])
    }
}

/// Does nothing, on the host or the GPU. Its running time therefore measures the scheduler alone.
pub struct Trivial;

impl Operator for Trivial {
    fn name(&self) -> &str {
        "trivial"
    }

    fn schema(&self) -> Schema {
        Schema::new(Placement::PreferGpu, [Role::Data])
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Vec<Spec>, String> {
        Ok(vec![inputs[0].clone()])
    }

    fn run_host(&self, _: &Context<'_>, inputs: &[Input]) -> Result<Vec<TensorList>> {
        Ok(vec![inputs[0].samples()?.clone()])
    }

    fn run_gpu(&self, context: &Context<'_>, inputs: &[Input], _: &mut Stream) -> Result<Vec<TensorList>> {
        self.run_host(context, inputs)
    }
}
