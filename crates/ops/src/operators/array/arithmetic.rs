//! Broadcasting arithmetic, comparisons and `where`.

use forebay_core::{DType, Input, Placement, Result, Role, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use super::axes::numeric;
use super::promote::{OperandType, broadcast_shape, broadcast_spec, can_hold, result_type};
use crate::kernels::elementwise::{Elementwise, Operand};
use crate::kernels::strided::{Function, Scalar, Strided, Sweep};
use crate::op::{Exec, SimpleOperator};

/// Lists an operator's operands in order. An operand is the given number if there is one, and else the next
/// input.
fn operands<T, const N: usize>(
    numbers: [Option<Scalar>; N],
    inputs: impl IntoIterator<Item = T>,
    number: impl Fn(Scalar) -> T,
) -> Vec<T> {
    let mut inputs = inputs.into_iter();
    numbers.into_iter().filter_map(|given| given.map(&number).or_else(|| inputs.next())).collect()
}

/// The dtype that the operands are promoted to.
fn common_type<const N: usize>(numbers: [Option<Scalar>; N], inputs: &[&Spec]) -> DType {
    result_type(&operands(numbers, inputs.iter().map(|spec| OperandType::Array(spec)), OperandType::Number))
}

fn lists(inputs: &[Input]) -> Result<(Vec<&TensorList>, Vec<&Spec>)> {
    inputs.iter().map(|input| input.samples().map(|list| (list, list.spec()))).collect()
}

fn data_schema(inputs: usize) -> Schema {
    Schema::new(Placement::WithData, vec![Role::Data; inputs])
}

/// Broadcasts the operands against each other, and computes the output.
pub(super) fn broadcast(exec: &mut Exec<'_>, elementwise: &Elementwise<'_>) -> Result<TensorList> {
    let lists: Vec<_> = elementwise.operands.iter().map(Operand::list).collect();
    // Most batches have one shape, and then the first row stands for all.
    let is_uniform = lists.iter().flatten().all(|list| list.shapes().first_different().is_none());
    let (context, spec) = (exec.context, exec.spec());
    let plan = |row| {
        let shape = broadcast_shape(lists.iter().flatten().map(|list| &list.shapes()[row]), spec.ndim)
            .map_err(|why| context.sample_error(row, why))?;
        let operands = Vec::from_iter(
            lists.iter().map(|list| list.map(|list| Strided::of(list, row)).unwrap_or_default()),
        );
        Ok((Sweep::new(&shape, &operands, &Strided::dense(spec, &shape)), shape))
    };
    let distinct = (0..if is_uniform { 1 } else { context.rows() }).map(plan).collect::<Result<Vec<_>>>()?;
    let rows = || distinct.iter().cycle().take(context.rows());
    let mut output = exec.output(Shapes::new(spec.ndim, rows().map(|(_, shape)| shape)))?;
    let sweeps = Vec::from_iter(rows().map(|(sweep, _)| *sweep));
    match elementwise.run(exec, &sweeps, &mut output)? {
        Some(row) => Err(exec.context.sample_error(row, "an integer is divided by zero")),
        None => Ok(output.finish()),
    }
}

/// Declares a public enum of functions, with the name that each has in PyTorch and in stored pipelines.
macro_rules! function_enum {
    ($(#[$doc:meta])* $enum:ident { $($variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $enum {
            $(#[doc = concat!("PyTorch's `", $name, "`.")] #[serde(rename = $name)] $variant,)*
        }

        impl $enum {
            pub(crate) const NAMES: &[&str] = &[$($name),*];

            fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    };
}
pub(super) use function_enum;

function_enum! {
    /// A function of two operands.
    BinaryOp {
        Add = "add", Sub = "sub", Mul = "mul", Div = "div", FloorDivide = "floor_divide", Remainder = "remainder", Pow = "pow",
        Minimum = "minimum", Maximum = "maximum", And = "bitwise_and", Or = "bitwise_or", Xor = "bitwise_xor",
        Eq = "eq", Ne = "ne", Lt = "lt", Le = "le", Gt = "gt", Ge = "ge",
    }
}

function_enum! {
    /// A function of one operand.
    UnaryOp { Neg = "neg", Abs = "abs", Not = "bitwise_not", }
}

/// Arithmetic or a comparison, on two inputs or on an input and a number.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binary {
    op: BinaryOp,
    left: Option<Scalar>,
    right: Option<Scalar>,
}

impl Binary {
    /// Applies `op` to two inputs.
    pub fn new(op: BinaryOp) -> Self {
        Self { op, left: None, right: None }
    }

    /// Applies `op` to one input on the left and `number` on the right.
    pub fn with_right(op: BinaryOp, number: impl Into<Scalar>) -> Self {
        Self { right: Some(number.into()), ..Self::new(op) }
    }

    /// Applies `op` to `number` on the left and one input on the right.
    pub fn with_left(op: BinaryOp, number: impl Into<Scalar>) -> Self {
        Self { left: Some(number.into()), ..Self::new(op) }
    }

    fn common(&self, inputs: &[&Spec]) -> DType {
        let common = common_type([self.left, self.right], inputs);
        if self.op == BinaryOp::Div && !common.is_float() { DType::F32 } else { common }
    }
}

impl SimpleOperator for Binary {
    const NAMES: &[&str] = BinaryOp::NAMES;

    fn name(&self) -> &'static str {
        self.op.name()
    }

    fn schema(&self) -> Schema {
        let divides = matches!(self.op, BinaryOp::FloorDivide | BinaryOp::Remainder) && self.right.is_none();
        data_schema([self.left, self.right].iter().filter(|number| number.is_none()).count()).waiting(divides)
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        use BinaryOp::*;
        inputs.iter().try_for_each(|spec| numeric(spec).map(drop))?;
        let common = self.common(inputs);
        let dtype = match (self.op, self.right) {
            _ if inputs.is_empty() => return Err("it needs a value, not two numbers".into()),
            (Sub | FloorDivide | Remainder | Pow, _) if common == DType::Bool => {
                return Err("it is not defined for booleans; convert one with astype".into());
            }
            (And | Or | Xor, _) if common.is_float() => {
                return Err(format!("it takes integers or booleans, not {common}"));
            }
            (FloorDivide | Remainder, Some(Scalar::Int(0) | Scalar::Bool(false))) if !common.is_float() => {
                return Err("an integer is divided by zero".into());
            }
            (Pow, Some(Scalar::Int(..0))) if !common.is_float() => {
                return Err("an integer has no negative powers; use a float".into());
            }
            (Eq | Ne | Lt | Le | Gt | Ge, _) => DType::Bool,
            _ => common,
        };
        Ok(broadcast_spec(inputs, dtype))
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (lists, specs) = lists(inputs)?;
        let mut operands =
            operands([self.left, self.right], lists.into_iter().map(Operand::List), Operand::Scalar);
        if matches!(self.op, BinaryOp::Gt | BinaryOp::Ge) {
            operands.reverse();
        }
        let function = match self.op {
            BinaryOp::Add => Function::Add,
            BinaryOp::Sub => Function::Subtract,
            BinaryOp::Mul => Function::Multiply,
            BinaryOp::Div => Function::Divide,
            BinaryOp::FloorDivide => Function::FloorDivide,
            BinaryOp::Remainder => Function::Remainder,
            BinaryOp::Pow => Function::Power,
            BinaryOp::Minimum => Function::Minimum,
            BinaryOp::Maximum => Function::Maximum,
            BinaryOp::And => Function::And,
            BinaryOp::Or => Function::Or,
            BinaryOp::Xor => Function::Xor,
            BinaryOp::Eq => Function::Equal,
            BinaryOp::Ne => Function::NotEqual,
            BinaryOp::Lt | BinaryOp::Gt => Function::Less,
            BinaryOp::Le | BinaryOp::Ge => Function::LessOrEqual,
        };
        broadcast(exec, &Elementwise { function, operands: &operands, common: self.common(&specs) })
    }
}

/// Negation, the absolute value or the bitwise complement.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unary {
    op: UnaryOp,
}

impl Unary {
    /// Applies `op` to each element.
    pub fn new(op: UnaryOp) -> Self {
        Self { op }
    }
}

impl SimpleOperator for Unary {
    const NAMES: &[&str] = UnaryOp::NAMES;

    fn name(&self) -> &'static str {
        self.op.name()
    }

    fn schema(&self) -> Schema {
        data_schema(1)
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        match (self.op, numeric(inputs[0])?.dtype) {
            (UnaryOp::Neg, DType::Bool) => Err("it is not defined for booleans; invert them with ~".into()),
            (UnaryOp::Not, dtype) if dtype.is_float() => {
                Err(format!("it takes integers or booleans, not {dtype}"))
            }
            _ => Ok(inputs[0].clone()),
        }
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let common = exec.spec().dtype;
        let function = match self.op {
            UnaryOp::Neg => Function::Negate,
            UnaryOp::Abs => Function::Absolute,
            UnaryOp::Not => Function::Xor,
        };
        let all_ones = Operand::Scalar(Scalar::Int(if common == DType::Bool { 1 } else { -1 }));
        broadcast(
            exec,
            &Elementwise { function, operands: &[Operand::List(inputs[0].samples()?), all_ones], common },
        )
    }
}

/// Chooses each element from one of two operands. Its inputs are the condition, then the operands
/// that are not numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Where {
    if_true: Option<Scalar>,
    if_false: Option<Scalar>,
}

impl Where {
    /// Gives `number` where the condition is true.
    #[must_use]
    pub fn if_true(self, number: impl Into<Scalar>) -> Self {
        Self { if_true: Some(number.into()), ..self }
    }

    /// Gives `number` where the condition is false.
    #[must_use]
    pub fn if_false(self, number: impl Into<Scalar>) -> Self {
        Self { if_false: Some(number.into()), ..self }
    }
}

impl SimpleOperator for Where {
    const NAMES: &[&str] = &["where"];

    fn schema(&self) -> Schema {
        data_schema(1 + [self.if_true, self.if_false].iter().filter(|number| number.is_none()).count())
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String> {
        inputs.iter().try_for_each(|spec| numeric(spec).map(drop))?;
        if inputs[0].dtype != DType::Bool {
            return Err(format!("the condition must be bool, not {}", inputs[0]));
        }
        let dtype = common_type([self.if_true, self.if_false], &inputs[1..]);
        for number in [self.if_true, self.if_false] {
            if let Some(Scalar::Int(number)) = number
                && !can_hold(dtype, number)
            {
                return Err(format!("{dtype} cannot hold {number}; convert the other operand with astype"));
            }
        }
        Ok(broadcast_spec(inputs, dtype))
    }

    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList> {
        let (mut lists, _) = lists(inputs)?;
        // The kernel takes the condition last.
        lists.rotate_left(1);
        let operands = operands(
            [self.if_true, self.if_false, None],
            lists.into_iter().map(Operand::List),
            Operand::Scalar,
        );
        broadcast(
            exec,
            &Elementwise { function: Function::Where, operands: &operands, common: exec.spec().dtype },
        )
    }
}
