//! Random programs over integer vectors, with two independent meanings: a graph, and a serial
//! reference that works on one sample with plain `Vec`s.

use forebay::ops::{
    Arg, Binary, BinaryOp, Cat, Index, Random, Reduce, ReduceOp, Reshape, Shape, Squeeze, Subscript,
    Unsqueeze,
};
use forebay::{Result, Sample, Value};
use forebay_tests::operators::Probe;
use proptest::prelude::*;

/// Picks one of the values made so far, counting back from the latest.
type Pick = usize;

/// Adds one vector, never empty, to the values.
#[derive(Clone, Debug)]
pub enum Step {
    Cpu(Pick),
    Gpu(Pick),
    Add(Pick, i64),
    /// The first plus the sum of the second.
    AddSum(Pick, Pick),
    /// Three views in a row.
    View(Pick),
    /// The length, through a metadata edge.
    Length(Pick),
    /// Fives, drawn `like` the value.
    Fives(Pick),
    /// The first 1 to 3 elements, with the second value deciding how many through an argument.
    Head(Pick, Pick),
    Cat(Pick, Pick),
    /// A host operator, which fails where the sum is a multiple of the number, unless that is 0.
    OnHost(Pick, i64),
    /// Where the sum modulo the number is 0, the last value of the first block; else of the second.
    Cond(Pick, i64, [Vec<Step>; 2]),
}

pub fn program() -> impl Strategy<Value = Vec<Step>> {
    let pick = || prop_oneof![3 => 0..2usize, 1 => 0..20usize];
    let plain = prop_oneof![
        2 => pick().prop_map(Step::Cpu),
        4 => pick().prop_map(Step::Gpu),
        3 => (pick(), -9..9i64).prop_map(|(a, number)| Step::Add(a, number)),
        3 => (pick(), pick()).prop_map(|(a, b)| Step::AddSum(a, b)),
        2 => pick().prop_map(Step::View),
        1 => pick().prop_map(Step::Length),
        1 => pick().prop_map(Step::Fives),
        2 => (pick(), pick()).prop_map(|(a, b)| Step::Head(a, b)),
        1 => (pick(), pick()).prop_map(|(a, b)| Step::Cat(a, b)),
        2 => (pick(), prop_oneof![Just(0), 11..40i64]).prop_map(|(a, divisor)| Step::OnHost(a, divisor)),
    ];
    let step = plain.clone().prop_recursive(3, 20, 6, move |inner| {
        let block = || prop::collection::vec(inner.clone(), 0..4);
        let divisor = prop::sample::select(vec![1, 2, 3, 1_000_003]);
        prop_oneof![3 => plain.clone(), 1 => (pick(), divisor, [block(), block()]).prop_map(|(a, divisor, blocks)| Step::Cond(a, divisor, blocks))]
    });
    prop::collection::vec(step, 1..14)
}

pub fn pick<T>(values: &[T], pick: Pick) -> &T {
    &values[values.len() - 1 - pick % values.len()]
}

fn sum(vector: &[i64]) -> i64 {
    vector.iter().fold(0, |sum, &element| sum.wrapping_add(element))
}

/// A vector, or `None` where it depends on a failure. Failures that no output depends on are dropped
/// with their nodes.
pub type Reference = Option<Vec<i64>>;

pub fn interpret(steps: &[Step], mut values: Vec<Reference>) -> Vec<Reference> {
    for step in steps {
        let get = |at: &Pick| pick(&values, *at).clone();
        let add = |vector: Vec<i64>, number: i64| {
            vector.into_iter().map(|element| element.wrapping_add(number)).collect()
        };
        values.push(match step {
            Step::Cpu(a) | Step::Gpu(a) | Step::View(a) => get(a),
            Step::Add(a, number) => get(a).map(|a| add(a, *number)),
            Step::AddSum(a, b) => get(a).zip(get(b)).map(|(a, b)| add(a, sum(&b))),
            Step::Length(a) => get(a).map(|a| vec![a.len() as i64]),
            Step::Fives(a) => get(a).map(|a| vec![5; a.len()]),
            Step::Head(a, b) => get(a)
                .zip(get(b))
                .map(|(a, b)| a.into_iter().take(sum(&b).rem_euclid(3) as usize + 1).collect()),
            Step::Cat(a, b) => get(a).zip(get(b)).map(|(a, b)| [a, b].concat()),
            Step::OnHost(a, divisor) => get(a).filter(|a| *divisor == 0 || sum(a) % divisor != 0),
            Step::Cond(a, divisor, blocks) => get(a).and_then(|a| {
                interpret(&blocks[usize::from(sum(&a) % divisor != 0)], values.clone()).pop().flatten()
            }),
        });
    }
    values
}

/// Whether any value that the sample reaches fails, whatever depends on it.
pub fn any_failure(steps: &[Step], start: Vec<Reference>) -> bool {
    let values = interpret(steps, start.clone());
    let fails_inside = |(at, step): (usize, &Step)| {
        let (Step::Cond(a, divisor, blocks), before) = (step, &values[..start.len() + at]) else {
            return false;
        };
        pick(before, *a)
            .as_ref()
            .is_some_and(|a| any_failure(&blocks[usize::from(sum(a) % divisor != 0)], before.to_vec()))
    };
    values.contains(&None) || steps.iter().enumerate().any(fails_inside)
}

pub fn trace(sample: &Sample, steps: &[Step], mut values: Vec<Value>) -> Result<Vec<Value>> {
    for step in steps {
        let get = |at: &Pick| pick(&values, *at);
        let with = |x: &Value, op, number: i64| x.apply(Binary::with_right(op, number));
        let total = |at: &Pick| get(at).apply(Reduce::new(ReduceOp::Sum));
        values.push(match step {
            Step::Cpu(a) => get(a).cpu()?,
            Step::Gpu(a) => get(a).gpu()?,
            Step::Add(a, number) => with(get(a), BinaryOp::Add, *number)?,
            Step::AddSum(a, b) => get(a).apply_with(Binary::new(BinaryOp::Add), &[&total(b)?])?,
            Step::View(a) => {
                get(a).apply(Unsqueeze::new(0))?.apply(Reshape::new([-1, 1]))?.apply(Squeeze::new(1))?
            }
            Step::Length(a) => get(a).apply(Shape::default())?,
            Step::Fives(a) => sample.apply(Random::integers(5, 6).like(), &[get(a)])?,
            Step::Head(a, b) => {
                let stop = with(&with(&total(b)?, BinaryOp::Remainder, 3)?, BinaryOp::Add, 1)?;
                get(a).apply_with(
                    Index::new([Subscript::Slice { start: None, stop: Some(Arg::input(0)), step: None }]),
                    &[&stop],
                )?
            }
            Step::Cat(a, b) => get(a).apply_with(Cat::new(2, 0), &[get(b)])?,
            &Step::OnHost(a, divisor) => get(&a).apply(Probe::checking(move |context, list| {
                let fails = |bytes: &[u8]| divisor != 0 && sum(bytemuck::cast_slice(bytes)) % divisor == 0;
                let failed = list.host()?.iter().position(fails);
                failed.map_or(Ok(()), |row| Err(context.sample_error(row, "on purpose")))
            }))?,
            Step::Cond(a, divisor, blocks) => {
                let predicate = with(&with(&total(a)?, BinaryOp::Remainder, *divisor)?, BinaryOp::Eq, 0)?;
                let block = |at: usize| Ok([pick(&trace(sample, &blocks[at], values.clone())?, 0).clone()]);
                let [merged] = sample.cond(&predicate, || block(0), || block(1))?;
                merged
            }
        });
    }
    Ok(values)
}
