//! Generated graphs against a serial reference. On the checker they also show that no access is
//! unordered, no block is reused early, nothing leaks, and the host waits only where it has to.

mod program;

use forebay::ops::{Arg, Index, Subscript};
use forebay::{Array, Arrays, Device, Error, Loader};
use forebay_tests::checker::Settings;
use forebay_tests::fixtures::{contents, numbers};
use forebay_tests::harness::{TestBackend, for_all};
use proptest::prelude::*;

use self::program::{Reference, Step, any_failure, interpret, pick, program, trace};

forebay_tests::trials! {
    ALL: graphs_equal_the_reference;
    CHECKER: the_host_waits_only_where_it_must, small_bindings_change_nothing;
}

#[derive(Clone, Debug)]
struct Case {
    steps: Vec<Step>,
    outputs: Vec<usize>,
    samples: usize,
    batch_size: usize,
    threads: usize,
    prefetch: usize,
    /// Whether the batches are kept until the end, or dropped as they come.
    holds: bool,
    seed: u64,
}

fn case() -> impl Strategy<Value = Case> {
    let outputs = prop::collection::vec(0..6usize, 0..3).prop_map(|others| [vec![0], others].concat());
    (program(), outputs, 1..30usize, 1..9usize, 1..4usize, 1..6usize, any::<bool>(), any::<u32>()).prop_map(
        |(steps, outputs, samples, batch_size, threads, prefetch, holds, seed)| Case {
            steps,
            outputs,
            samples,
            batch_size,
            threads,
            prefetch,
            holds,
            seed: seed.into(),
        },
    )
}

/// The data of sample `index`. Its program starts from the first `1 + index % 4` elements.
fn row(index: usize) -> [i64; 4] {
    [0, 1, 2, 3].map(|at| (index as i64 * 7 + at * 3) % 23 - 5)
}

fn start(index: usize) -> Vec<Reference> {
    vec![Some(row(index)[..1 + index % 4].to_vec())]
}

impl Case {
    fn loader(&self, device: Device) -> Loader {
        let data = Array::new(&[self.samples, 4], (0..self.samples).flat_map(row).collect()).unwrap();
        let lens = Array::new(&[self.samples], (0..self.samples as i64).map(|index| 1 + index % 4).collect())
            .unwrap();
        let builder = Loader::builder(Arrays::new([("data", data), ("len", lens)]).unwrap(), self.batch_size);
        let loader = builder.device(device).threads(self.threads).prefetch(self.prefetch).build(|sample| {
            let head = Index::new([Subscript::Slice { start: None, stop: Some(Arg::input(0)), step: None }]);
            let values = trace(
                sample,
                &self.steps,
                vec![sample.field("data")?.apply_with(head, &[&sample.field("len")?])?],
            )?;
            Ok(Vec::from_iter(
                self.outputs
                    .iter()
                    .enumerate()
                    .map(|(at, &output)| (at.to_string(), pick(&values, output).ragged())),
            ))
        });
        loader.unwrap()
    }

    fn reference(&self, index: usize) -> Vec<Reference> {
        let values = interpret(&self.steps, start(index));
        self.outputs.iter().map(|&output| pick(&values, output).clone()).collect()
    }

    /// Runs two epochs, and compares each batch with the reference.
    fn check(&self, loader: &Loader) {
        let mut held = Vec::new();
        for (step, outcome) in (0..2).flat_map(|_| loader.epoch().enumerate()) {
            let indices = step * self.batch_size..self.samples.min((step + 1) * self.batch_size);
            let expected: Vec<_> = indices.clone().map(|index| self.reference(index)).collect();
            match outcome {
                Ok(batch) => {
                    for (at, (name, list)) in batch.iter().enumerate() {
                        let vectors: Vec<Vec<i64>> = expected
                            .iter()
                            .map(|sample| sample[at].clone().expect("it should fail"))
                            .collect();
                        assert!(list.shapes().iter().map(|shape| shape[0]).eq(vectors.iter().map(Vec::len)));
                        assert!(
                            numbers(&batch, name)
                                .into_iter()
                                .eq(vectors.concat().into_iter().map(|element| element as f64))
                        );
                    }
                    held.extend(self.holds.then(|| (contents(&batch), batch)));
                }
                // A value outside a conditional is made for all samples, so a sample may also fail in
                // one that only the other branch goes on to use.
                Err(Error::Sample(error)) if indices.contains(&(error.index as usize)) => {
                    assert!(any_failure(&self.steps, start(error.index as usize)), "{error}");
                }
                Err(error) => panic!("{error}"),
            }
        }
        held.into_iter().for_each(|(then, batch)| assert_eq!(contents(&batch), then));
    }
}

fn graphs_equal_the_reference(on: &TestBackend) {
    for_all(300, case(), |case| {
        case.check(&case.loader(on.device_with_seed(case.seed)));
        on.assert_clean();
    });
}

fn small_bindings_change_nothing(on: &TestBackend) {
    for_all(60, case(), |case| {
        // Each sample grows beyond what lets a batch share a binding.
        let steps = [
            vec![Step::Gpu(0)],
            vec![Step::Cat(0, 0); 5],
            case.steps.iter().filter(|step| !grows(step)).cloned().collect(),
        ]
        .concat();
        let case = Case { steps, ..case };
        case.check(&case.loader(Device::Custom(on.checker(Settings {
            seed: case.seed,
            max_binding: Some(2048),
            ..Settings::default()
        }))));
        on.assert_clean();
    });
}

fn grows(step: &Step) -> bool {
    matches!(step, Step::Cat(..))
        || matches!(step, Step::Cond(.., blocks) if blocks.iter().flatten().any(grows))
}

fn the_host_waits_only_where_it_must(on: &TestBackend) {
    for_all(300, case(), |case| {
        // One batch on fresh lanes, so that every wait belongs to it.
        let checker = on.checker(Settings { seed: case.seed, ..Settings::default() });
        let builder = forebay::Pipeline::builder()
            .device(Device::Custom(checker.clone()))
            .input("x", forebay::Spec::new(forebay::DType::I64, 1));
        let pipeline = builder.build(|sample| {
            let values = trace(sample, &case.steps, vec![sample.field("x")?])?;
            // Only shapes are delivered, so delivery itself has nothing to wait for.
            let shape = |(at, &output): (usize, _)| {
                Ok((at.to_string(), pick(&values, output).apply(forebay::ops::Shape::default())?.cpu()?))
            };
            case.outputs.iter().enumerate().map(shape).collect::<forebay::Result<Vec<_>>>()
        });
        let (pipeline, rows) = (pipeline.unwrap(), Vec::from_iter((0..case.batch_size).map(row)));
        let input =
            forebay::TensorList::from_arrays(&Vec::from_iter(rows.iter().map(|row| (&[4][..], &row[..]))))
                .unwrap();
        drop(pipeline.run([("x", input)]));

        // The host needs a wait for each download that it reads, and for nothing else.
        let (report, plan) = (checker.report(), pipeline.explain());
        let awaited = plan
            .split("; ")
            .filter(|note| note.starts_with("waits for"))
            .map(|note| note.lines().next().unwrap().matches('%').count());
        let downloads = report.copies.iter().filter(|(from, ..)| !from.is_host()).count();
        assert!(
            report.host_waits <= awaited.sum::<usize>().min(downloads),
            "{} waits in\n{plan}",
            report.host_waits
        );
        drop(pipeline);
        on.assert_clean();
    });
}
