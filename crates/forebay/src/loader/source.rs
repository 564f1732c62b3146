//! The fields that a loader adds to every dataset.

use std::path::PathBuf;

use forebay_core::{
    Blocked, CategoryNames, ClassNames, DType, Dataset, Error, Field, Request, Result, Shapes, Source, Spec,
    TensorList, TensorListMut,
};

/// A dataset with `index` and `valid`.
pub(super) struct WithIndex(pub(super) Box<dyn Dataset>);

impl Source for WithIndex {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let own: Vec<_> =
            request.fields.iter().copied().filter(|(name, _)| !matches!(*name, "index" | "valid")).collect();
        let mut narrowed = *request;
        narrowed.fields = &own;
        let mut lists = if own.is_empty() { Vec::new() } else { self.0.read(&narrowed)? }.into_iter();

        let Request { samples, memory, .. } = *request;
        let field = |&(name, kind)| match name {
            "index" => {
                TensorListMut::from_scalars(memory, kind, samples.iter().map(|sample| sample.index as i64))
            }
            "valid" => {
                let shapes = Shapes::uniform(samples.len(), &[]);
                let valid =
                    TensorListMut::new(Spec::new(DType::Bool, 0), shapes, |len| memory.allocate(kind, len))?;
                valid.fill(samples.iter().map(|sample| u8::from(sample.valid)))
            }
            _ => lists
                .next()
                .ok_or_else(|| Error::Internal(format!("the dataset did not give its field {name:?}"))),
        };
        request.fields.iter().map(field).collect()
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        self.0.path(index)
    }

    fn path_of_field(&self, field: &str, index: u64) -> Option<PathBuf> {
        self.0.path_of_field(field, index)
    }

    fn stated_size(&self, index: u64) -> Option<[usize; 2]> {
        self.0.stated_size(index)
    }
}

impl Dataset for WithIndex {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn fields(&self) -> Vec<Field> {
        let mut fields = self.0.fields();
        fields.extend([
            Field::new("index", Spec::new(DType::I64, 0)),
            Field::new("valid", Spec::new(DType::Bool, 0)),
        ]);
        fields
    }

    fn is_pure(&self) -> bool {
        self.0.is_pure()
    }

    fn weight(&self, index: u64) -> Option<f64> {
        self.0.weight(index)
    }

    fn fingerprint(&self) -> u64 {
        self.0.fingerprint()
    }

    fn listed_label(&self, index: u64) -> Option<i64> {
        self.0.listed_label(index)
    }

    fn class_names(&self) -> Option<&ClassNames> {
        self.0.class_names()
    }

    fn blocked(&self) -> Option<&dyn Blocked> {
        self.0.blocked()
    }

    fn category_names(&self) -> Option<CategoryNames> {
        self.0.category_names()
    }
}
