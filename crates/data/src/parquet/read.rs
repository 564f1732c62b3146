//! Reading a batch's rows from their blocks.

use std::io;

use forebay_core::{
    Arena, Error, MemoryKind, Request, Result, SampleId, Source, Spec, TensorList, TensorListMut,
};

use super::Parquet;
use super::blocks::{ChunkId, Store};
use super::cells::Flaw;
use super::pages::Pages;
use super::schema::FilePart;
use crate::cache::{Ticket, read_error};
use crate::storage::check_size;

/// A sample's place in one column.
pub(super) struct Place {
    pub(super) chunk: ChunkId,
    /// Counted from the start of the row group.
    pub(super) row: u64,
}

/// The run of `division` that holds `row`.
pub(super) fn run_with(division: &[Pages], row: u64) -> Pages {
    division[division.partition_point(|run| run.rows.end <= row)].clone()
}

/// Splits a cell of numbers into its shape and its elements. A rejected row has no cell, and gets a single zero.
fn shaped<'a>(spec: &Spec, cell: &'a Option<Vec<u8>>) -> (Vec<usize>, &'a [u8]) {
    match cell
        .as_ref()
        .and_then(|cell| cell.split_at_checked(if spec.is_numeric() { spec.ndim * 8 } else { 0 }))
    {
        Some((_, text)) if !spec.is_numeric() => (vec![text.len()], text),
        Some((shape, elements)) => {
            (shape.as_chunks().0.iter().map(|&len| u64::from_ne_bytes(len) as usize).collect(), elements)
        }
        None => (vec![1; spec.ndim], &[0; 8][..spec.dtype.size()]),
    }
}

impl Parquet {
    /// The run of pages that holds each place, or why the pages of its chunk cannot be listed.
    fn runs(&self, places: &[Place], request: &Request<'_>) -> Result<Vec<io::Result<Pages>>> {
        let known = |place: &Place| self.store().get(place.chunk).1.division.as_ref();
        let unknown = places.iter().filter(|place| known(place).is_none()).map(|place| place.chunk);
        let mut tickets = self.divisions.fetch_all(unknown.collect(), request.is_wanted)?.into_iter();
        let run = |place: &Place| match known(place) {
            Some(division) => Ok(run_with(division, place.row)),
            None => tickets
                .next()
                .ok_or(io::ErrorKind::NotFound)?
                .value()
                .map(|division| run_with(division, place.row)),
        };
        Ok(places.iter().map(run).collect())
    }

    fn flaw_error(&self, sample: SampleId, chunk: ChunkId, flaw: Flaw) -> Error {
        let column = self.store().get(chunk).2;
        let name = &column.field.name;
        let advice = match column.file_part {
            Some(FilePart::Bytes) if self.shows_paths => {
                format!(
                    "; if the table has only the files' paths, read those with with_file({name:?}, \"{{{name}.path}}\")"
                )
            }
            _ => String::new(),
        };
        self.sample_error(sample, format!("its {name:?} {}{advice}", flaw.clause()))
    }

    /// Calls `take` with the length of one sample's cell, and a function that copies it from an offset on.
    fn read_cell<T>(
        &self,
        request: &Request<'_>,
        (sample, place, ticket): (SampleId, &Place, &io::Result<Ticket<Store>>),
        take: impl FnOnce(usize, &dyn Fn(usize, &mut [u8]) -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        let failed = |error: io::Error| read_error(self, sample, &error);
        let ticket = ticket.as_ref().map_err(|error| read_error(self, sample, error))?;
        let (block, cached) = self.blocks.open(ticket, request.is_wanted)?.map_err(failed)?;
        let cell =
            block.cell(cached.as_deref(), (place.row - ticket.key.1.rows.start) as usize).map_err(failed)?;
        let range = cell.map_err(|flaw| self.flaw_error(sample, place.chunk, flaw))?;
        let bytes = block.bytes(cached, self.store().get(place.chunk).0, range).map_err(failed)?;
        take(check_size(bytes.len(), self.storage.max_file_size).map_err(failed)?, &|at, to| {
            bytes.copy_to(at, to).map_err(failed)
        })
    }

    /// Reads these columns, each into its kind of memory.
    pub(super) fn read_columns(
        &self,
        request: &Request<'_>,
        columns: &[(usize, MemoryKind)],
    ) -> Result<Vec<TensorList>> {
        let count = request.samples.len();
        // These lists have the batch's rows for the first column, then those for the second, and so on.
        let of_column = |&(column, _): &(usize, _)| {
            request.samples.iter().map(move |sample| self.place(sample.index, column))
        };
        let places = Vec::from_iter(columns.iter().flat_map(of_column));
        let runs = self.runs(&places, request)?;
        let keys = places
            .iter()
            .zip(&runs)
            .filter_map(|(place, run)| Some((place.chunk, run.as_ref().ok()?.clone())));
        let mut fetched = self.blocks.fetch_all(keys.collect(), request.is_wanted)?.into_iter();
        let tickets = runs
            .into_iter()
            .map(|run| run.and_then(|_| fetched.next().ok_or(io::ErrorKind::NotFound.into())));
        let tickets = Vec::from_iter(tickets);

        let specs =
            Vec::from_iter(columns.iter().map(|&(column, _)| &self.schema().columns[column].field.spec));
        // Encoded files go straight into the batch's memory. The other cells are collected first.
        let arena = |(&(_, kind), &spec): (&(usize, _), &&Spec)| {
            (*spec == Spec::bytes()).then(|| Arena::new(request.memory, kind, count))
        };
        let arenas = Vec::from_iter(columns.iter().zip(&specs).map(arena));
        let mut rows = self.storage.pace.read_each(request, |row, sample| {
            let read = |(at, arena): (usize, &Option<Arena<'_>>)| {
                let cell = (sample, &places[at * count + row], &tickets[at * count + row]);
                self.read_cell(request, cell, |len, copy_to| match arena {
                    Some(arena) => arena.fill(row, len, copy_to)?.map(|()| None),
                    None => {
                        let mut bytes = vec![0; len];
                        copy_to(0, &mut bytes).map(|()| Some(bytes))
                    }
                })
            };
            arenas.iter().enumerate().map(read).collect::<Result<Vec<_>>>()
        })?;
        rows.iter_mut().for_each(|cells| cells.resize(columns.len(), None));
        let finish = |(at, arena): (usize, Option<Arena<'_>>)| {
            arena.map(Arena::finish).unwrap_or_else(|| {
                let cells = Vec::from_iter(rows.iter().map(|cells| shaped(specs[at], &cells[at])));
                let cells = Vec::from_iter(cells.iter().map(|(shape, bytes)| (&shape[..], *bytes)));
                TensorListMut::from_samples(request.memory, columns[at].1, specs[at].clone(), &cells)
            })
        };
        arenas.into_iter().enumerate().map(finish).collect()
    }
}
