//! Running programs that were made elsewhere, such as in another process. This is not part of the public API.

use forebay_core::{Rng, Spec};

use super::step::{ImageOperator, Kind, Refusal};
use crate::op::arg::{Arg, Args};
use crate::op::declare::operator;
use crate::program::{ImageOp, Program};

operator! {
    /// Applies each sample's own operations. `program` names an input that holds them as a JSON list.
    #[python(by_hand)]
    RunProgram = run_program(program: Arg) {}
}

impl ImageOperator for RunProgram {
    const KIND: Kind = Kind::Policy;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let ops: Vec<ImageOp> = serde_json::from_slice(args.bytes("program", &self.program)?)
            .map_err(|error| format!("the program is not valid: {error}"))?;
        Ok(ops.into_iter().try_for_each(|op| program.push(op))?)
    }

    fn check_arguments(&self, specs: &[&Spec]) -> Result<(), String> {
        let numeric = specs.iter().find(|spec| spec.is_numeric());
        numeric.map_or(Ok(()), |spec| Err(format!("a program is text or bytes, not {spec}")))
    }
}
