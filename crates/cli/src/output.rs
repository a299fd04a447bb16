//! Where a run goes, and in which form.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use fabricbench_formats::{Export, ExportError, Format, export};
use fabricbench_model::{Run, Verdict};

use crate::failure::bad_input;
use crate::report::{self, Detail};
use crate::{files, terminal};

const TABLE: &str = "table";

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print the run document
    #[arg(long)]
    json: bool,
    /// The form to print or, with --output, to write
    #[arg(long, value_name = "F", value_parser = forms())]
    format: Option<Form>,
    /// Write the run to this file, as JSON unless --format or the ending .csv says otherwise; for
    /// dgraph, a folder
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// List every host and GPU in the table, where it would give their median and the slowest
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Table,
    Export(Format),
}

fn forms() -> impl TypedValueParser<Value = Form> {
    let words = [TABLE].into_iter().chain(Format::ALL.iter().map(|format| format.as_str()));
    PossibleValuesParser::new(words).map(|word| word.parse().map_or(Form::Table, Form::Export))
}

impl OutputArgs {
    pub fn is_json(&self) -> bool {
        self.json || self.format == Some(Form::Export(Format::Json))
    }

    /// Refuses, before anything is measured, what [`Self::deliver`] could not do.
    pub fn check(&self) -> anyhow::Result<()> {
        let form = self.form(Form::Table);
        match self.path() {
            None if self.json && form != Form::Export(Format::Json) => Err(bad_input(
                "--json and --format both want standard output: add --output, or leave one out",
            )),
            Some(folder) if form == Form::Export(Format::Dgraph) => files::create_folder(folder),
            Some(file) => files::check_writable(file),
            None => Ok(()),
        }
    }

    /// Prints and writes the run. `default` applies if the user chose no form.
    pub fn deliver(&self, run: &Run, default: Form) -> anyhow::Result<()> {
        let text = self.write_files(run, self.form(default))?;
        match text {
            _ if self.json => terminal::print_json(run),
            Some(text) => terminal::print_file(text.as_bytes()),
            None if default == Form::Table => terminal::print(&self.table(run)),
            None => Ok(()),
        }
    }

    /// Delivers a run that was waited for, and gives the command's verdict.
    pub fn conclude(&self, run: &Run) -> anyhow::Result<Verdict> {
        match self.deliver_fresh(run) {
            // A format has nothing to hold because its cases did not run, which is the real answer.
            Err(error) if error.is::<ExportError>() && run.verdict() != Verdict::Pass => {
                terminal::warn(&error.to_string());
                Ok(run.verdict())
            }
            delivered => delivered.map(|()| run.verdict()),
        }
    }

    /// As [`Self::deliver`], for results that may exist nowhere else: they are shown whatever fails,
    /// and what a format leaves out is said on standard error.
    pub fn deliver_fresh(&self, run: &Run) -> anyhow::Result<()> {
        let delivered = self.deliver(run, Form::Table);
        let prints_table = match self.form(Form::Table) {
            Form::Export(format) => self.path().is_some() && !format.writes_files(),
            Form::Table => true,
        };
        match delivered {
            Err(_) if self.json => terminal::print_json(run)?,
            Err(_) => terminal::note(&self.table(run)),
            Ok(()) if prints_table && !self.json => {}
            Ok(()) => terminal::note(&report::without_figures(run, self.detail())),
        }
        delivered
    }

    /// Returns the text that is left for standard output.
    fn write_files(&self, run: &Run, form: Form) -> anyhow::Result<Option<String>> {
        let Form::Export(format) = form else {
            self.path().map(|path| files::write(path, self.table(run) + "\n")).transpose()?;
            return Ok(self.path().is_none().then(|| self.table(run) + "\n"));
        };
        let Export { text, files, warnings } = export(run, format)?;
        warnings.iter().for_each(|warning| terminal::warn(warning));
        if let Some(path) = self.path().filter(|_| !format.writes_files()) {
            return files::write(path, text).map(|()| None);
        }
        for file in files {
            let path = match (format, self.path()) {
                (Format::Dgraph, folder) => {
                    let folder = folder.unwrap_or(Path::new("logs"));
                    files::create_folder(folder)?;
                    folder.join(&file.name)
                }
                (_, path) => path.map_or_else(|| file.name.into(), Path::to_owned),
            };
            files::write(&path, file.bytes)?;
        }
        Ok(Some(text))
    }

    fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    fn form(&self, default: Form) -> Form {
        let is_csv =
            |path: &Path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("csv"));
        self.format.unwrap_or(match self.output.as_deref() {
            Some(path) if is_csv(path) => Form::Export(Format::Csv),
            None if !self.json => default,
            _ => Form::Export(Format::Json),
        })
    }

    pub fn detail(&self) -> Detail {
        if self.all { Detail::Every } else { Detail::Condensed }
    }

    fn table(&self, run: &Run) -> String {
        report::render(run, self.detail())
    }
}
