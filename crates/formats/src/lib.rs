//! Reads other tools' output into runs, and writes runs in other tools' formats.
//!
//! ```
//! use fabricbench_formats::{Format, ImportOptions, export, import};
//!
//! let log = r#"{"format": 1, "state": "complete", "measurements": [],
//!               "origin": {"kind": "measured", "tool": "fabricbench"}}"#;
//! let run = import("run.json", log.as_bytes(), &ImportOptions::default())?;
//! let table = export(&run, Format::Csv)?.text;
//! assert!(table.starts_with("run_id,"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod importer;
pub mod limits;
mod marks;
mod names;
mod run_table;
mod write;

pub use error::{ImportError, Problem};
pub use importer::{ImportOptions, Importer, import, import_paths};
pub use run_table::spreadsheet_text;
pub use write::{Export, ExportError, ExportFile, Format, export};
