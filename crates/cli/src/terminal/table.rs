//! Aligned columns with no borders.

use std::fmt;

use comfy_table::{CellAlignment, presets};

use super::one_line;

pub struct Table {
    headings: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A heading that starts with `>` aligns its column to the right. A column with nothing in it
    /// is left out.
    pub fn new(headings: &[impl AsRef<str>]) -> Self {
        let headings = headings.iter().map(|heading| one_line(heading.as_ref())).collect();
        Self { headings, rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut row: Vec<String> = cells.into_iter().map(|cell| one_line(cell.as_ref())).collect();
        row.resize(self.headings.len(), String::new());
        self.rows.push(row);
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown: Vec<usize> = (0..self.headings.len())
            .filter(|&column| {
                self.is_empty() || self.rows.iter().any(|row| !row[column].is_empty())
            })
            .collect();
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::NOTHING);
        table.set_header(shown.iter().map(|&column| self.headings[column].trim_start_matches('>')));
        table.add_rows(self.rows.iter().map(|row| shown.iter().map(|&column| &row[column])));
        for (column, &index) in table.column_iter_mut().zip(&shown) {
            column.set_padding((0, 2));
            if self.headings[index].starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        f.write_str(&table.trim_fmt())
    }
}
