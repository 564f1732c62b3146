//! Finding where the values of an uncompressed column lie in a local file, without reading them.
//!
//! Each page is read with every value replaced by its offset and length. The `parquet` crate then applies the levels and
//! the dictionary to those, as it would to the values themselves.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;

use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::data_type::ByteArrayType;

use super::cells::{ENTRY, cell_of, entry_of};
use super::header::{Header, PLAIN, PageKind, RLE};
use super::pages::Pages;
use super::schema::Column;
use super::values;
use crate::storage::{damaged, read_exact_at};

/// Pages in memory, of a column without lists.
struct ReadyPages(VecDeque<Page>);

impl Iterator for ReadyPages {
    type Item = parquet::errors::Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.pop_front().map(Ok)
    }
}

impl PageReader for ReadyPages {
    fn get_next_page(&mut self) -> parquet::errors::Result<Option<Page>> {
        Ok(self.0.pop_front())
    }

    fn peek_next_page(&mut self) -> parquet::errors::Result<Option<PageMetadata>> {
        Ok(self.0.front().map(|page| PageMetadata {
            num_rows: None,
            num_levels: None,
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> parquet::errors::Result<()> {
        self.get_next_page().map(drop)
    }
}

fn read(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    read_exact_at(file, range.start, &mut bytes).map(|()| bytes)
}

/// Reads the length at the start of `within`, and gives the range of that many bytes after it.
fn prefixed(file: &File, within: Range<u64>) -> io::Result<Range<u64>> {
    let mut len = [0; 4];
    read_exact_at(file, within.start, &mut len)?;
    let end = within.start + 4 + u64::from(u32::from_le_bytes(len));
    if end <= within.end {
        Ok(within.start + 4..end)
    } else {
        Err(damaged("a value reaches past the end of its page"))
    }
}

/// The page whose content lies at `body`, with each value replaced by where it is.
fn outline(file: &File, column: &Column, header: &Header, body: Range<u64>) -> io::Result<Page> {
    let has_levels = header.kind == PageKind::Data && column.descriptor.max_def_level() > 0;
    let is_plain = header.encoding == PLAIN || header.kind == PageKind::Dictionary;
    if (has_levels && header.level_encoding != RLE) || !(is_plain || header.uses_dictionary()) {
        return Err(damaged("a page has an encoding that the footer does not list"));
    }
    let mut offset = match is_plain {
        true if has_levels => prefixed(file, body.clone())?.end,
        true => body.start + header.levels_size,
        false => body.end,
    };
    let mut buf = read(file, body.start..offset)?;
    let mut found = 0;
    while offset < body.end && found < header.values {
        let value = prefixed(file, offset..body.end)?;
        (offset, found) = (value.end, found + 1);
        buf.extend((ENTRY as u32).to_le_bytes());
        buf.extend(bytemuck::bytes_of(&entry_of(&Ok(value))));
    }
    if offset < body.end || (header.kind == PageKind::Dictionary && found < header.values) {
        return Err(damaged("a page's values do not fill it"));
    }
    let (buf, num_values) = (buf.into(), header.values as u32);
    let encoding = if is_plain { Encoding::PLAIN } else { Encoding::RLE_DICTIONARY };
    Ok(match header.kind {
        PageKind::Dictionary => Page::DictionaryPage { buf, num_values, encoding, is_sorted: false },
        PageKind::DataV2 => Page::DataPageV2 {
            buf,
            num_values,
            encoding,
            num_nulls: header.nulls as u32,
            num_rows: num_values,
            def_levels_byte_len: header.levels_size as u32,
            rep_levels_byte_len: 0,
            is_compressed: false,
            statistics: None,
        },
        _ => Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        },
    })
}

fn outlines(file: &File, column: &Column, mut bytes: Range<u64>) -> io::Result<VecDeque<Page>> {
    let mut pages = VecDeque::new();
    while !bytes.is_empty() {
        let header = Header::read(bytes.end - bytes.start, |len| read(file, bytes.start..bytes.start + len))?;
        if !header.is_empty_data() {
            pages.push_back(outline(
                file,
                column,
                &header,
                bytes.start + header.len..bytes.start + header.page_len(),
            )?);
        }
        bytes.start += header.page_len();
    }
    Ok(pages)
}

/// A table of cells, whose offsets are those in `file`.
pub(super) fn find_values(file: &File, column: &Column, run: &Pages) -> io::Result<Vec<u8>> {
    let mut pages = outlines(file, column, run.bytes.clone())?;
    if pages.iter().any(|page| page.encoding() == Encoding::RLE_DICTIONARY) {
        outlines(file, column, run.dictionary.clone())?.into_iter().for_each(|page| pages.push_front(page));
    }
    let (rows, mut table) = ((run.rows.end - run.rows.start) as usize, Vec::new());
    values::read::<ByteArrayType>(column, Box::new(ReadyPages(pages)), rows)?.for_each_row(
        column,
        |row| {
            let cell = row.and_then(|(value, _)| cell_of(value[0].data()));
            table.extend(bytemuck::bytes_of(&entry_of(&cell)));
            Ok(())
        },
    )?;
    Ok(table)
}
